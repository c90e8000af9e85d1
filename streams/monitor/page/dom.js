// Builds elements. Strings only ever become text nodes, never markup.

export const $ = id => document.getElementById(id);

// fill leaves out the attributes and children that are false or missing.
function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value || value === 0) node.setAttribute(name, value);
  }
  node.append(...children.flat(Infinity).filter(Boolean));
  return node;
}

export const el = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
export const svg = (tag, attributes, ...children) => fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);

// show gives a node new children. It changes only what differs, so that the focus, a selection and
// a scroll position outlast each poll. The children must therefore have no listeners of their own.
// One with a data-key stays the same element while others come and go before it.
export const show = (node, ...children) => patch(node, el('div', {}, children));

function patch(node, model) {
  const wanted = [...model.childNodes], key = child => child.dataset?.key, keys = new Set(wanted.map(key));
  for (const old of [...node.children]) if (key(old) && !keys.has(key(old))) old.remove();
  wanted.forEach((child, i) => {
    const old = node.childNodes[i];
    if (!old || key(old) !== key(child)) node.insertBefore(child, old ?? null);
    else if (old.isEqualNode(child)) return;
    else if (old instanceof Element && old.cloneNode().isEqualNode(child.cloneNode())) patch(old, child);
    else old.replaceWith(child);
  });
  while (node.childNodes.length > wanted.length) node.lastChild.remove();
}

// breakable lets a long name wrap at its punctuation, and between the words of its camel case.
export const breakable = name => name.split(/(?<=[._/])|(?<=[a-z])(?=[A-Z])/).map(part => [part, el('wbr', {})]);

export const note = text => el('p', {class: 'muted'}, text);
export const problem = text => el('p', {class: 'problem'}, text);
export const badge = (tone, text) => el('span', {class: 'badge ' + tone}, text);

// table repeats each heading in its cells, for narrow screens, on which a row becomes a block.
export const table = (heads, rows) => el('table', {},
  el('thead', {}, el('tr', {}, heads.map(head => el('th', {scope: 'col'}, head)))),
  el('tbody', {}, rows.map(row => el('tr', {}, row.map((cell, i) => el('td', {'data-head': heads[i]}, el('div', {}, cell)))))));

// facts lists the pairs of a name and a value that have a value.
export const facts = pairs => el('dl', {},
  pairs.filter(([, value]) => value && value.length !== 0).map(([name, value]) => [el('dt', {}, name), el('dd', {}, value)]));
