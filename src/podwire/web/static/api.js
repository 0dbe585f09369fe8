// Asks the API. Addresses are relative, so that a proxy may serve the page under a path.

import { queryOf } from "./route.js";

const TOKEN = "podwire.token";
const TIMEOUT_MS = 120_000;

export class Refused extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const token = () => sessionStorage.getItem(TOKEN) ?? localStorage.getItem(TOKEN);

export function setToken(value, isKept) {
  sessionStorage.removeItem(TOKEN);
  localStorage.removeItem(TOKEN);
  if (value) (isKept ? localStorage : sessionStorage).setItem(TOKEN, value);
}

export async function get(name, params = {}) {
  const headers = token() ? { Authorization: `Bearer ${token()}` } : {};
  let response, body;
  try {
    const signal = AbortSignal.timeout(TIMEOUT_MS);
    response = await fetch(`api/v1/${name}${queryOf(params)}`, { headers, signal });
    body = await response.json();
  } catch {
    throw new Refused(0, "podwire web does not answer.");
  }
  if (!response.ok) throw new Refused(response.status, body.error);
  return body;
}

let remembered = { revision: null, answers: new Map() };

/** Like `get`, but it asks once for each revision. */
export async function cached(revision, name, params) {
  if (remembered.revision !== revision || remembered.answers.size > 50) {
    remembered = { revision, answers: new Map() };
  }
  const { answers } = remembered;
  const address = name + queryOf(params);
  if (!answers.has(address)) answers.set(address, await get(name, params));
  return answers.get(address);
}
