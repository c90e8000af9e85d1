// The store browser, and the form that unlocks it.

import {$, api, el, hasToken, instant, note, setToken, show, table} from './dom.js';

// startBrowser returns what tells it whether the monitor admits this page.
export function startBrowser(about) {
  const stores = about.stores ?? [];
  let open = false, next = null, latest = 0;

  async function load(params) {
    const turn = ++latest, store = stores.find(store => store.name === params.store);
    $('store-kind').textContent = `${store.kind}: ${store.key} → ${store.value}`;
    $('next').disabled = true;
    show($('entries'), note('Reading…'));
    try {
      const list = await api('entries?' + new URLSearchParams(params));
      if (turn !== latest) return;
      next = list.next === null ? null : {...params, after: list.next};
      $('next').disabled = !next;
      show($('entries'), !list.entries ? note('No committed entry matches.') : table(['Key', 'Value', 'Time', 'Partition'],
        list.entries.map(e => [el('code', {}, e.key), el('code', {}, e.value), el('time', {}, instant(e.time)), String(e.partition)])));
    } catch (error) {
      if (turn === latest) show($('entries'), el('p', {class: 'problem'}, error.message));
    }
  }
  const first = () => load({store: $('store').value, prefix: $('prefix').value});

  $('store').append(...stores.map(store => el('option', {value: store.name}, store.name)));
  $('store').onchange = first;
  $('next').onclick = () => load(next);
  $('browse').onsubmit = event => { event.preventDefault(); first(); };
  $('unlock').onsubmit = event => {
    event.preventDefault();
    setToken($('token').value);
    $('token').value = '';
  };

  function obstacle(unlocked) {
    if (unlocked) return stores.length ? '' : 'This topology has no store.';
    if (!about.unlockable) return 'Stores and error texts are shown only if the monitor is given monitor.Token or monitor.Authorize.';
    return hasToken() ? 'That token was refused.' : 'Stores and error texts need the monitor’s token.';
  }

  return unlocked => {
    const reason = obstacle(unlocked), was = open;
    open = !reason;
    show($('no-access'), reason);
    $('no-access').hidden = open;
    $('unlock').hidden = unlocked || !about.unlockable;
    $('browser').hidden = !open;
    if (open && !was) first();
  };
}
