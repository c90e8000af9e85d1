// What the tests measure in the page. It runs before the page's own scripts.

const uncaught = [];
addEventListener('error', event => uncaught.push(event.message));
addEventListener('unhandledrejection', event => uncaught.push(event.reason));

const all = selector => [...document.querySelectorAll(selector)].filter(node => node.checkVisibility());
const shownText = selector => all(selector).map(node => node.textContent.replaceAll('\u00a0', ' ')).join('\n');
const settled = () => new Promise(done => requestAnimationFrame(() => requestAnimationFrame(() => requestAnimationFrame(done))));

const inside = (r, {x, y}, margin) => x > r.left + margin && x < r.right - margin && y > r.top + margin && y < r.bottom - margin;

// graphFaults lists the cards that overlap, and the edges that pass behind a card or share an end.
function graphFaults() {
  const cards = all('.chain').map(card => ({name: card.querySelector('b').textContent, box: card.getBoundingClientRect()}));
  const faults = [], ends = [];
  cards.forEach(({name, box}, i) => cards.slice(0, i).forEach(other => {
    if (box.left < other.box.right && other.box.left < box.right && box.top < other.box.bottom && other.box.top < box.bottom) faults.push(`${name} covers ${other.name}`);
  }));
  for (const edge of all('.edge')) {
    const length = edge.getTotalLength(), matrix = edge.getScreenCTM(), at = distance => edge.getPointAtLength(distance).matrixTransform(matrix);
    for (let distance = 0; distance < length; distance += 16) {
      const point = at(distance), card = cards.find(({box}) => inside(box, point, 2));
      if (card) faults.push(`an edge passes behind ${card.name}`);
    }
    for (const end of [at(0), at(length)]) {
      if (!cards.some(({box}) => inside(box, end, -3))) faults.push('an edge ends nowhere');
      if (ends.some(other => Math.hypot(other.x - end.x, other.y - end.y) < 5)) faults.push('two edges merge');
      ends.push(end);
    }
  }
  return faults;
}

const brush = new OffscreenCanvas(1, 1).getContext('2d', {willReadFrequently: true});

// luminance is that of colours laid over each other, as WCAG defines it.
function luminance(colours) {
  for (brush.fillStyle of colours) brush.fillRect(0, 0, 1, 1);
  const [r, g, b] = [...brush.getImageData(0, 0, 1, 1).data].map(c => c / 255).map(c => c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4);
  return 0.2126 * r + 0.7152 * g + 0.0722 * b;
}

function contrast(node) {
  const behind = [];
  for (let at = node; at; at = at.parentElement) behind.unshift(getComputedStyle(at).backgroundColor);
  const [dark, light] = [luminance(behind), luminance([getComputedStyle(node).color])].sort((a, b) => a - b);
  return (light + 0.05) / (dark + 0.05);
}

// textFaults lists the text that is too small, too faint, or cut off by its box or the window.
function textFaults() {
  const faults = document.documentElement.scrollWidth > innerWidth ? ['the page scrolls sideways'] : [];
  for (const node of all('body *').filter(node => [...node.childNodes].some(child => child.nodeType === Node.TEXT_NODE && child.data.trim()))) {
    const picture = node.closest('.picture'), scale = picture ? picture.getBoundingClientRect().width / picture.offsetWidth : 1;
    const holder = node.closest('.step, figure, section, aside, header, .notice').getBoundingClientRect(), range = new Range();
    range.selectNodeContents(node);
    const text = range.getBoundingClientRect();
    if (parseFloat(getComputedStyle(node).fontSize) * scale < 11) faults.push(`${node.textContent} is small`);
    if (contrast(node) < 4.5) faults.push(`${node.textContent} is faint`);
    if (text.width && (text.left < holder.left - 1 || text.right > holder.right + 1)) faults.push(`${node.textContent} is cut`);
  }
  return faults;
}

const faults = () => settled().then(() => [...new Set([...graphFaults(), ...textFaults()])].join('\n'));

// unreachable counts the steps to which no arrow keys lead from the graph's stop of the Tab key.
function unreachable() {
  const reached = new Set(all('.step[tabindex="0"]'));
  for (const step of reached) {
    for (const key of ['ArrowUp', 'ArrowDown', 'ArrowLeft', 'ArrowRight']) {
      step.focus();
      step.dispatchEvent(new KeyboardEvent('keydown', {key, bubbles: true}));
      reached.add(document.activeElement);
    }
  }
  return all('.step').length - reached.size;
}

// inView reports whether a node is what the user sees at its own middle.
function inView(node) {
  const {x, y, width, height} = node.getBoundingClientRect();
  return node.contains(document.elementFromPoint(x + width / 2, y + height / 2));
}

// plotted counts the plots that have a line in their first colour.
function plotted() {
  const wanted = getComputedStyle(document.body).getPropertyValue('--flow').match(/\w\w/g).map(digits => parseInt(digits, 16));
  return all('#plots canvas').filter(canvas => {
    const {data} = canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height);
    return data.some((alpha, i) => i % 4 === 3 && alpha > 100 && wanted.every((c, j) => Math.abs(data[i - 3 + j] - c) < 20));
  }).length;
}
