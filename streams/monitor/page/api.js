// Calls the monitor, with the token if there is one.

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

// Tabs of one monitor hear each other if they have the same token.
const tabs = new BroadcastChannel(tokenKey);
export const tellTabs = news => tabs.postMessage({token, news});
export const hearTabs = hear => tabs.onmessage = ({data}) => data.token === token && hear(data.news);

export const pause = millis => new Promise(resolve => setTimeout(resolve, millis));

const patience = 20000;

// api returns a route's JSON, or null if it has no content. Its errors are sentences for the page.
export async function api(path) {
  const headers = token ? {Authorization: 'Bearer ' + token} : {};
  const response = await fetch('api/' + path, {headers, cache: 'no-store', redirect: 'error', signal: AbortSignal.timeout(patience)}).catch(error => {
    throw new Error(error.name === 'TimeoutError' ? 'The instance does not answer.' : 'The instance cannot be reached.');
  });
  if (!response.ok) throw new Error(`${(await response.text()).trim().slice(0, 500)} (${response.status})`);
  return response.status === 204 ? null : response.json();
}
