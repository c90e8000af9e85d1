// Groups the topology's nodes into what the graph draws: steps, in chains, joined by links.

// A step is an operator or a topic. Its first node speaks for it. A topic inside the app is one
// step, whose other nodes are those that only write to it.
function stepsOf(about) {
  const nodes = about.nodes.map((node, id) => ({
    ...node, id, topic: node.topic.replace('<app>', () => about.app), stores: node.stores ?? [], children: node.children ?? [],
  }));
  const home = node => node.reader >= 0 && !node.stores.length ? node.reader : node.id;
  const readers = new Set(nodes.map(node => node.reader));
  const steps = new Map(nodes.filter(node => home(node) === node.id)
    .map(node => [node.id, {...titles(node, readers.has(node.id), about.app), nodes: [node], next: [], previous: [], lookups: []}]));
  for (const node of nodes) {
    const step = steps.get(home(node));
    if (home(node) !== node.id) step.nodes.push(node);
    else step.next = [...new Set(node.reader >= 0 ? [node.reader] : node.children.map(id => home(nodes[id])))].map(id => steps.get(id));
  }
  for (const {name, topic} of about.stores) {
    if (!topic) linkLookups([...steps.values()].filter(step => step.nodes[0].stores.includes(name)));
  }
  for (const step of steps.values()) step.next.forEach(next => next.previous.push(step));
  return [...steps.values()];
}

function leadsTo(from, to) {
  const reached = new Set([from]);
  for (const step of reached) step.next.forEach(next => reached.add(next));
  return reached.has(to);
}

// linkLookups joins the first user of a store to the others, as a table to a stream's join with it.
// It leaves out those that records already connect, so it makes no cycle.
function linkLookups([owner, ...others]) {
  for (const step of others) {
    if (leadsTo(owner, step) || leadsTo(step, owner)) continue;
    owner.next.push(step);
    step.lookups.push(owner);
  }
}

function titles(node, internal, app) {
  if (internal) return {shape: 'internal', title: node.topic.replace(app + '-', ''), kind: 'internal topic'};
  if (node.topic && node.reader < 0) return {shape: 'topic', title: node.topic, kind: node.children.length ? 'input topic' : 'output topic'};
  return {shape: 'operator', title: node.name || node.kind, kind: node.name ? node.kind : node.site};
}

// A chain is a run of steps with no fork, merge or internal topic between them.
export function chainsOf(about) {
  const steps = stepsOf(about);
  const continues = step => step.shape !== 'internal' && !step.lookups.length && step.previous.length === 1 && step.previous[0].next.length === 1;
  const chains = steps.filter(step => !continues(step)).map((first, id) => {
    const chain = {id, steps: [first]};
    for (let step = first.next[0]; step && continues(step); step = step.next[0]) chain.steps.push(step);
    chain.steps.forEach(step => step.chain = chain);
    return chain;
  });
  const kind = (from, to) => to.lookups.includes(from) ? 'lookup' : to.shape === 'internal' ? 'internal' : 'direct';
  const links = chains.flatMap(from => from.steps.at(-1).next.map(step => ({from, to: step.chain, kind: kind(from.steps.at(-1), step)})));
  return {steps, chains, links};
}
