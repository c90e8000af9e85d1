// The store browser, and the form that unlocks the page.

import {api, hasToken, setToken} from './api.js';
import {$, badge, el, note, problem, show, table} from './dom.js';
import {instant, plural} from './format.js';

let about, open = false;
// pages has the parameters of each page up to the one shown, and next those of the one after it.
let pages = [], next = null, latest = 0;

const datum = (text, hex) => [el('code', {}, text), hex && badge('plain', 'bytes')];

function entries({entries, read}) {
  if (!entries) return note(next ? `None of these ${plural(read, 'row')} matches. Next looks further.` : 'No committed entry matches.');
  return table(['Key', 'Value', 'Time', 'Partition'],
    entries.map(e => [datum(e.key, e.keyHex), datum(e.value, e.valueHex), el('time', {}, instant(e.time)), String(e.partition)]));
}

// A button that is out of use keeps the focus, which a disabled one would lose.
function updatePager() {
  $('previous').ariaDisabled = pages.length < 2;
  $('next').ariaDisabled = !next;
  show($('page-number'), `Page ${pages.length}`);
}

async function load(trail) {
  const turn = ++latest, params = trail.at(-1), store = about.stores.find(store => store.name === params.store);
  [pages, next] = [trail, null];
  updatePager();
  show($('store-kind'), `${store.kind}: ${store.key} → ${store.value}`);
  $('entries').ariaBusy = true;
  const list = await api('entries?' + new URLSearchParams(params)).catch(error => ({error}));
  if (turn !== latest) return;
  next = list.next ? {...params, after: list.next} : null;
  updatePager();
  show($('entries'), list.error ? problem(list.error.message) : entries(list));
  $('entries').ariaBusy = false;
}

const loadFirst = () => load([{store: $('store').value, prefix: $('prefix').value, contains: $('contains').value}]);

$('store').onchange = loadFirst;
$('previous').onclick = () => pages.length > 1 && load(pages.slice(0, -1));
$('next').onclick = () => next && load([...pages, next]);
$('browse').onsubmit = event => { event.preventDefault(); loadFirst(); };
addEventListener('click', event => {
  const link = event.target.closest('[data-store]');
  if (!link) return;
  [$('store').value, $('prefix').value, $('contains').value] = [link.dataset.store, '', ''];
  if (open) loadFirst();
  $('stores').scrollIntoView();
  $(open ? 'store' : 'token').focus();
});
$('unlock').onsubmit = event => {
  event.preventDefault();
  setToken($('token').value);
  $('token').value = '';
};

export function resetStores(described) {
  const chosen = $('store').value;
  [about, open] = [described, false];
  $('store').replaceChildren(...about.stores.map(({name}) => name).sort().map(name => new Option(name, name, false, name === chosen)));
}

function obstacle(unlocked) {
  if (unlocked) return about.stores.length ? '' : 'This topology has no store.';
  if (!about.unlockable) return 'Stores, hot keys and error texts are shown only if the monitor is given monitor.Token or monitor.Authorize.';
  return hasToken() ? 'That token was refused.' : 'Stores, hot keys and error texts need the monitor’s token.';
}

export function showStores({unlocked}) {
  const reason = obstacle(unlocked), was = open;
  open = !reason;
  show($('no-access'), reason);
  $('no-access').hidden = open;
  $('unlock').hidden = unlocked || !about.unlockable;
  $('browser').hidden = !open;
  if (open && !was) loadFirst();
  if (!open) {
    latest++;
    show($('entries'));
  }
}
