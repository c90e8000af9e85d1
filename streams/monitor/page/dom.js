// Builds elements and calls the monitor. Strings only ever become text nodes, never markup.

export const $ = id => document.getElementById(id);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat().filter(child => child || child === 0));
  return node;
}

export const el = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
export const svg = (tag, attributes, ...children) => fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);

// show replaces a node's children unless they are the same, which would lose a text selection.
export function show(node, ...children) {
  const next = el('div', {}, ...children).childNodes;
  if (next.length !== node.childNodes.length || [...next].some((child, i) => !child.isEqualNode(node.childNodes[i]))) {
    node.replaceChildren(...next);
  }
}

export const note = text => el('p', {class: 'muted'}, text);

export const table = (heads, rows) => el('table', {},
  el('thead', {}, el('tr', {}, heads.map(head => el('th', {}, head)))),
  el('tbody', {}, rows.map(row => el('tr', {}, row.map(cell => el('td', {}, cell))))));

const compact = new Intl.NumberFormat('en', {notation: 'compact', maximumSignificantDigits: 3});
export const amount = n => compact.format(n < 10 ? Math.round(n * 10) / 10 : Math.round(n));

export function duration(seconds) {
  for (const [unit, size] of [['d', 86400], ['h', 3600], ['min', 60], ['s', 1]]) {
    if (seconds >= size) return `${amount(seconds / size)} ${unit}`;
  }
  return `${amount(seconds * 1000)} ms`;
}

export function instant(millis) {
  const date = new Date(millis);
  return isNaN(date) ? String(millis) : date.toISOString().replace('T', ' ').replace(/\.\d+/, '');
}

// The token lasts as long as the tab. One in the address's fragment is taken out of it at once.
const tokenKey = 'freshet-token ' + location.pathname;
let token = '';
try { token = sessionStorage.getItem(tokenKey) ?? ''; } catch { /* Storage is turned off. */ }

export const hasToken = () => token !== '';

export function setToken(value) {
  token = value.trim().replace(/[^!-~]/g, '?'); // Anything else cannot go in a header.
  try { sessionStorage.setItem(tokenKey, token); } catch { /* It then lasts until a reload. */ }
}

function takeToken() {
  if (!location.hash.startsWith('#token=')) return;
  const given = location.hash.slice('#token='.length);
  try { setToken(decodeURIComponent(given)); } catch { setToken(given); }
  history.replaceState(null, '', location.pathname + location.search);
}
takeToken();
addEventListener('hashchange', takeToken);

export async function api(path) {
  const headers = token ? {Authorization: 'Bearer ' + token} : {};
  const response = await fetch('api/' + path, {headers, redirect: 'error', signal: AbortSignal.timeout(20000)});
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}
