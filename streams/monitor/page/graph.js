// Draws the topology: a band for each sub-topology, in which records flow from left to right.

import {amount, svg} from './dom.js';

const width = 148, height = 52, gap = 34, chip = 21, pad = 16, heading = 26, bandGap = 22;

const shorten = (text, most) => text.length > most ? text.slice(0, most - 1) + '…' : text;

// arrange gives each node of a band a column and a row. An edge that skips columns takes a cell in
// each, so that it passes behind no node. A parent's number is always lower than its children's.
function arrange(nodes) {
  const cells = new Map(nodes.map(node => [node.id, {node, column: 0, above: []}]));
  for (const {node, column} of cells.values()) {
    for (const id of node.children ?? []) cells.get(id).column = Math.max(cells.get(id).column, column + 1);
  }
  for (const cell of [...cells.values()].reverse()) {
    if (cell.column === 0 && cell.node.children) cell.column = Math.min(...cell.node.children.map(id => cells.get(id).column)) - 1;
  }
  const all = [...cells.values()], edges = [];
  for (const from of cells.values()) {
    for (const to of (from.node.children ?? []).map(id => cells.get(id))) {
      const way = [from];
      for (let column = from.column + 1; column < to.column; column++) way.push({column, above: [way.at(-1)]});
      all.push(...way.slice(1));
      to.above.push(way.at(-1));
      edges.push([...way, to]);
    }
  }
  const columns = Math.max(...all.map(cell => cell.column)) + 1;
  for (let column = 0; column < columns; column++) {
    const wanted = cell => Math.min(all.length, ...cell.above.map(parent => parent.row));
    let free = 0;
    for (const cell of all.filter(cell => cell.column === column).sort((a, b) => wanted(a) - wanted(b))) {
      cell.row = cell.above.length ? Math.max(free, wanted(cell)) : free;
      free = cell.row + 1;
    }
  }
  return {all, edges, columns};
}

// place turns rows and columns into positions, and returns the band's bottom.
function place({all}, top) {
  let y = top + heading;
  for (let row = 0; all.some(cell => cell.row >= row); row++) {
    const cells = all.filter(cell => cell.row === row);
    for (const cell of cells) Object.assign(cell, {x: pad + cell.column * (width + gap), y});
    y += height + chip * Math.max(0, ...cells.map(cell => cell.node?.stores?.length ?? 0)) + pad - 2;
  }
  return y;
}

function curve(way) {
  let d = `M${way[0].x + width} ${way[0].y + height / 2}`;
  for (let i = 1; i < way.length; i++) {
    const {x, y} = way[i];
    d += `C${x - gap / 2} ${way[i - 1].y + height / 2} ${x - gap / 2} ${y + height / 2} ${x - 2} ${y + height / 2}`;
    if (!way[i].node) d += `h${width + 2}`;
  }
  return d;
}

// detour leads from the writer of an internal topic, between the bands, to its reader.
function detour(from, to, right) {
  const lane = to.bandTop - bandGap / 2, turn = from.column === from.lastColumn ? from.x + width + pad / 2 : right;
  return `M${from.x + width} ${from.y + height / 2}H${turn}V${lane}H${pad / 3}V${to.y + height / 2}H${to.x - 2}`;
}

function drawNode({node, x, y}, app) {
  const topic = node.topic.replace('<app>', app), name = node.topic.replace('<app>-', '') || node.name;
  const rate = svg('text', {class: 'rate', x: 10, y: 44}), badge = svg('text', {class: 'badge', x: width - 9, y: 44}), tip = svg('title', {});
  const stores = (node.stores ?? []).map((store, i) => svg('g', {class: 'store', transform: `translate(8 ${height + 3 + i * chip})`},
    svg('rect', {width: width - 16, height: chip - 3, rx: 9}),
    svg('path', {d: 'M8 6a4.5 1.7 0 0 0 9 0a4.5 1.7 0 0 0-9 0v6a4.5 1.7 0 0 0 9 0v-6'}),
    svg('text', {x: 22, y: 13}, shorten(store, 17))));
  const group = svg('g', {class: 'node', transform: `translate(${x} ${y})`}, tip,
    svg('rect', {class: topic ? 'box topic' : 'box', width, height, rx: topic ? 3 : 9}),
    svg('text', {class: 'kind', x: 10, y: 14}, shorten(topic ? `${node.children ? 'from' : 'to'} topic` : name ? node.kind : node.site, 24)),
    svg('text', {class: 'name', x: 10, y: 29}, shorten(name || node.kind, 18)), rate, badge, stores);
  const about = [`${node.kind} ${topic || node.name}`, node.site, ...(node.stores ?? []).map(store => 'store ' + store)].join('\n');
  return {group, rate, badge, tip, about, edges: []};
}

// drawGraph fills a container, and returns what brings it up to date from the nodes' totals and rates.
export function drawGraph(container, about) {
  const nodes = about.nodes.map((node, id) => ({...node, id}));
  const bands = [...new Set(nodes.map(node => node.sub))].sort((a, b) => a - b)
    .map(sub => ({sub, ...arrange(nodes.filter(node => node.sub === sub))}));
  const total = Math.max(3, ...bands.map(band => band.columns)) * (width + gap) - gap + 2 * pad;
  const [back, lines, front] = [0, 1, 2].map(() => svg('g', {})), drawn = [], cells = [];
  const link = (from, d, kind) => drawn[from].edges.push(lines.appendChild(svg('path', {class: kind, d, 'marker-end': 'url(#arrow)'})));
  let top = bandGap / 2 + 2;
  for (const band of bands) {
    const bottom = place(band, top);
    back.append(svg('rect', {class: 'band', y: top, width: total, height: bottom - top, rx: 8}),
      svg('text', {class: 'kind', x: pad, y: top + 17}, `sub-topology ${band.sub}`));
    for (const cell of band.all.filter(cell => cell.node)) {
      cells[cell.node.id] = Object.assign(cell, {bandTop: top, lastColumn: band.columns - 1});
      front.append((drawn[cell.node.id] = drawNode(cell, about.app)).group);
    }
    for (const way of band.edges) link(way[0].node.id, curve(way), 'edge');
    top = bottom + bandGap;
  }
  for (const node of nodes.filter(node => node.reader >= 0)) {
    link(node.id, detour(cells[node.id], cells[node.reader], total - pad / 2), 'edge internal');
  }
  for (const store of (about.stores ?? []).filter(store => store.topic)) {
    back.append(svg('text', {class: 'kind', x: pad, y: top}, `global store ${store.name}, from topic ${store.topic}`));
    top += bandGap;
  }
  const arrow = svg('marker', {id: 'arrow', viewBox: '0 0 8 8', refX: 7, refY: 4, markerWidth: 8, markerHeight: 8, markerUnits: 'userSpaceOnUse', orient: 'auto'},
    svg('path', {d: 'M0 0L8 4L0 8z'}));
  const picture = svg('svg', {viewBox: `0 0 ${total} ${top - bandGap + 2}`, role: 'img', 'aria-label': 'The topology'}, arrow, back, lines, front);
  Object.assign(picture.style, {maxWidth: total * 1.1 + 'px', minWidth: total * 0.7 + 'px'});
  container.replaceChildren(picture);

  return (totals, rates) => drawn.forEach(({group, rate, badge, tip, about, edges}, id) => {
    const {records, dropped, holding} = totals[id];
    rate.textContent = rates ? amount(rates[id]) + '/s' : '…';
    badge.textContent = dropped ? amount(dropped) + ' dropped' : holding ? 'holding' : '';
    tip.textContent = `${about}\n${records} passed on, ${dropped} dropped`;
    group.classList.toggle('dropping', dropped > 0);
    group.classList.toggle('holding', holding);
    for (const part of [group, ...edges]) part.classList.toggle('flowing', rates?.[id] > 0);
  });
}
