// Builds and updates elements. Strings only ever become text nodes, so pod text stays text.

// Control characters, and those that reorder a line. Tabs and line feeds are harmless here.
const UNSAFE = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]/g;

const escaped = (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;

/** `h("a.row", {href}, "text")`. Children may be nested lists; empty ones are left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  if (children[0]?.constructor === Object) {
    for (const [name, value] of Object.entries(children.shift())) {
      if (value !== undefined && value !== null && value !== false) set(element, name, value);
    }
  }
  for (const child of children.flat(Infinity)) {
    if (child instanceof Node) element.append(child);
    else if (child || child === 0) element.append(String(child).replace(UNSAFE, escaped));
  }
  return element;
}

function set(element, name, value) {
  // The Content-Security-Policy forbids the style attribute, and allows the style object.
  if (name === "style") element.style.cssText = value;
  else element.setAttribute(name, value === true ? "" : value);
}

/** Makes `old` like `fresh` in place, so that an update keeps focus, selection and scrolling. */
export function patch(old, fresh) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return;
  }
  const value = fresh.value;
  const isField = old.matches("input:not([data-free]), select") && old !== document.activeElement;
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) set(old, name, value);
  }
  patchChildren(old, [...fresh.childNodes]);
  if (isField) old.value = value;
}

function patchChildren(parent, children) {
  const spare = Map.groupBy(parent.childNodes, identity);
  const pairs = children.map((child) => [spare.get(identity(child))?.shift(), child]);
  for (const unused of [...spare.values()].flat()) unused.remove();
  let next = parent.firstChild;
  for (const [old, child] of pairs) {
    if (old) patch(old, child);
    if (old && old === next) next = next.nextSibling;
    else parent.insertBefore(old ?? child, next);
  }
}

const identity = (node) => `${node.nodeName} ${node.dataset?.key ?? node.classList?.[0] ?? ""}`;
