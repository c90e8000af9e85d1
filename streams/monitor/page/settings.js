// The table of effective settings.

import {$, breakable, el, note, show, table} from './dom.js';

// settings has a row for each value of each key, with the clients that have it.
let settings = [];

function draw() {
  const wanted = $('setting').value.trim().toLowerCase(), client = $('client').value;
  const rows = settings
    .filter(({clients, origin}) => (!client || clients.includes(client)) && ($('defaults').checked || wanted || origin !== 'default'))
    .filter(({key, value, origin}) => [key, value, origin].some(text => text.toLowerCase().includes(wanted)))
    .map(({key, value, origin, clients}) => [breakable(key), el('code', {}, value), el('span', {class: origin === 'default' && 'muted'}, origin),
      el('span', {class: 'muted'}, clients.join(', '))]);
  show($('settings'), rows.length ? table(['Key', 'Value', 'From', 'For'], rows) : note('No setting matches.'));
}

$('setting-filter').oninput = draw;
$('setting-filter').onsubmit = event => event.preventDefault();

export function resetSettings(about) {
  const rows = new Map(), clients = Object.keys(about.settings), chosen = $('client').value;
  for (const client of clients) {
    for (const [key, {value, origin}] of Object.entries(about.settings[client])) {
      const id = JSON.stringify([key, value, origin]);
      rows.set(id, {key, value, origin, clients: [...rows.get(id)?.clients ?? [], client]});
    }
  }
  settings = [...rows.values()].sort((a, b) => a.key.localeCompare(b.key));
  $('client').replaceChildren(new Option('All clients', ''), ...clients.map(client => new Option(client, client, false, client === chosen)));
  draw();
}
