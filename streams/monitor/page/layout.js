// Places chains in ranks, from the top down, and routes the links between them. It has no DOM.

import {Graph, layout} from './lib/dagre.esm.js';

const narrowest = 180, widest = 260;
const margin = 10, spacing = 14, clearance = 4, portSpacing = 22, leastGap = 22, mostGap = 140;

// arrange has dagre give each chain a rank and a centre x, and each link an x in every rank that
// it passes. It widens all that as far as there is room, and returns the width. Heights change as the
// app runs, so they are left to place.
export function arrange({chains, links}, room) {
  const graph = new Graph().setGraph({nodesep: spacing, edgesep: spacing, ranksep: 2, marginx: margin});
  chains.forEach(chain => graph.setNode(chain.id, {width: narrowest, height: 2}));
  links.forEach(link => graph.setEdge(link.from.id, link.to.id, {}));
  layout(graph);
  const edges = links.map(link => graph.edge(link.from.id, link.to.id).points.slice(1, -1));
  const width = Math.max(0, ...chains.map(chain => graph.node(chain.id).x + narrowest / 2), ...edges.flat().map(point => point.x)) + margin;
  const stretch = Math.min(widest / narrowest, Math.max(1, room / width));
  const levels = [...new Set(chains.map(chain => graph.node(chain.id).y))].sort((a, b) => a - b);
  for (const chain of chains) {
    const {x, y} = graph.node(chain.id);
    Object.assign(chain, {x: x * stretch, width: narrowest * stretch, rank: levels.indexOf(y)});
  }
  links.forEach((link, i) => link.xs = [link.from.x, ...edges[i].filter(({y}) => levels.includes(y)).map(({x}) => x * stretch), link.to.x]);
  // Each link gets ends of its own, in the order that spares crossings.
  for (const chain of chains) {
    spread(chain, links.filter(link => link.from === chain), link => link.xs[1], (link, x) => link.xs[0] = x);
    spread(chain, links.filter(link => link.to === chain), link => link.xs.at(-2), (link, x) => link.xs[link.xs.length - 1] = x);
  }
  return width * stretch;
}

function spread(chain, links, towards, set) {
  const step = Math.min(portSpacing, chain.width / (links.length + 1));
  links.sort((a, b) => towards(a) - towards(b)).forEach((link, i) => set(link, chain.x + (i - (links.length - 1) / 2) * step));
}

// place gives each chain a y and each link a path, from the chains' heights, and returns the whole
// height. Rank by rank, each goes as high as what is above it allows, so no link passes behind a chain.
export function place({chains, links}) {
  const taken = [];
  const floor = (left, right) => Math.max(0, ...taken.filter(t => t.left <= right && left <= t.right).map(t => t.bottom));
  for (let rank = 0; chains.some(chain => chain.rank === rank); rank++) {
    for (const chain of chains.filter(chain => chain.rank === rank)) {
      const left = chain.x - chain.width / 2, right = chain.x + chain.width / 2;
      chain.y = floor(left, right) + margin;
      taken.push({left, right, bottom: chain.y + chain.height});
    }
    for (const link of links.filter(link => link.from.rank === rank)) link.path = `M${link.xs[0]} ${link.from.y + link.from.height}`;
    for (const {left, right, turns} of bundles(links, rank)) {
      // The further they go sideways, the more height they need, or they would run flat and together.
      const start = floor(left, right), end = start + Math.min(mostGap, leastGap + Math.max(...turns.map(t => t.right - t.left)) / 12);
      for (const {link, from, to} of turns) link.path += `V${start}C${from} ${(start + end) / 2} ${to} ${(start + end) / 2} ${to} ${end}`;
      taken.push({left, right, bottom: end});
    }
  }
  for (const link of links) link.path += `V${link.to.y - 1}`;
  return floor(-Infinity, Infinity) + margin;
}

// bundles groups the turns that links take below a rank. Those that overlap must turn at one height,
// or they would cross.
function bundles(links, rank) {
  const turns = links.filter(({from, to}) => from.rank <= rank && rank < to.rank).map(link => {
    const [from, to] = link.xs.slice(rank - link.from.rank);
    return {link, from, to, left: Math.min(from, to) - clearance, right: Math.max(from, to) + clearance};
  });
  const all = [];
  for (const turn of turns.sort((a, b) => a.left - b.left)) {
    if (!(turn.left <= all.at(-1)?.right)) all.push({left: turn.left, right: turn.right, turns: []});
    all.at(-1).turns.push(turn);
    all.at(-1).right = Math.max(all.at(-1).right, turn.right);
  }
  return all;
}
