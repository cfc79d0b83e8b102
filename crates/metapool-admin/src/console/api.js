// Routes are relative to the page, so it works under any prefix, with or without a final slash.
const BASE = location.origin + location.pathname.replace(/\/?$/, '/');
const TOKEN_KEY = `metapool token for ${BASE}`;
const PATIENCE_MS = 10_000;

class Refusal extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

const resourcePath = (name, action) => `resources/${encodeURIComponent(name)}/${action}`;

// Sends `body` if there is one. Throws a `Refusal` if the service refused, and any other error if
// it could not be asked.
async function ask(path, body) {
  const token = sessionStorage.getItem(TOKEN_KEY);
  const response = await fetch(BASE + path, {
    method: body ? 'POST' : 'GET',
    headers: { ...(token && { Authorization: `Bearer ${token}` }), ...(body && { 'Content-Type': 'application/json' }) },
    body: body && JSON.stringify(body),
    signal: AbortSignal.timeout(PATIENCE_MS),
  });
  const type = response.headers.get('Content-Type');
  if (type === 'application/problem+json') throw new Refusal(response.status, (await response.json()).detail);
  // `health` answers 503 with its report, whereas a proxy's 503 means that nobody is there.
  if (!response.ok && path !== 'health') throw new Error(`status ${response.status}`);
  return response.json();
}
