// All that decides what is shown is in the address, so every view is a link to share.

export function current() {
  const [, view, query] = /^#?\/?([^?]*)\??(.*)$/s.exec(location.hash);
  return { view: view || "runs", params: Object.fromEntries(new URLSearchParams(query)) };
}

export function queryOf(params) {
  const given = Object.entries(params).filter(([, value]) => value);
  const text = new URLSearchParams(given).toString().replaceAll("%2F", "/");
  return text && `?${text}`;
}

export const link = (view, params = {}) => `#/${view}${queryOf(params)}`;

/** This view with other parameters, and from its first page unless they say otherwise. */
export function changed(params) {
  const route = current();
  return link(route.view, { ...route.params, offset: "", ...params });
}

export const pick = (params, names) => Object.fromEntries(names.map((n) => [n, params[n]]));
