// Zooms the graph, and lets a mouse drag it.

import {$} from './dom.js';

// By itself, the graph shrinks to fit only so far that its smallest text has 11 pixels.
const readable = 0.92, least = 0.05, most = 2, step = 1.25;
// A taller graph scrolls in a window of its own, so that the controls stay in view.
const tallest = 1700;

const viewport = $('graph');
// chosen is the scale that the user has asked for, if any.
let picture, size, scale, chosen;

function apply() {
  if (!picture) return;
  viewport.classList.toggle('tall', size.height > tallest);
  scale = chosen ?? Math.min(1, Math.max(readable, viewport.clientWidth / size.width));
  Object.assign(picture.style, {width: size.width + 'px', height: size.height + 'px', scale});
  Object.assign(picture.parentElement.style, {width: Math.floor(size.width * scale) + 'px', height: Math.floor(size.height * scale) + 'px'});
  $('more').hidden = viewport.scrollWidth <= viewport.clientWidth;
}

// frame shows a picture of the given size.
export function frame(element, width, height) {
  [picture, size] = [element, {width, height}];
  apply();
}

// zoom keeps a point of the viewport where it is.
function zoom(to, x = viewport.clientWidth / 2, y = viewport.clientHeight / 2) {
  const [left, top, before] = [viewport.scrollLeft + x, viewport.scrollTop + y, scale];
  chosen = Math.min(most, Math.max(least, to));
  apply();
  viewport.scrollTo(left * scale / before - x, top * scale / before - y);
}

// zoomToRead leaves an overview, in which no name can be read.
export const zoomToRead = () => scale < readable / 2 && zoom(readable);

$('zoom-in').onclick = () => picture && zoom(scale * step);
$('zoom-out').onclick = () => picture && zoom(scale / step);
$('zoom-fit').onclick = () => picture && zoom(Math.min(1, viewport.clientWidth / size.width, size.height > tallest ? viewport.clientHeight / size.height : 1));
addEventListener('resize', apply);

// A pinch on a touchpad comes as the wheel with Ctrl.
viewport.addEventListener('wheel', event => {
  if (!event.ctrlKey || !picture) return;
  event.preventDefault();
  const {left, top} = viewport.getBoundingClientRect();
  zoom(scale * step ** Math.max(-1, Math.min(1, -event.deltaY / 25)), event.clientX - left, event.clientY - top);
}, {passive: false});
viewport.onpointerdown = event => {
  if (event.pointerType === 'mouse' && event.button === 0 && event.target !== viewport && !event.target.closest('.step')) viewport.setPointerCapture(event.pointerId);
};
viewport.onpointermove = event => {
  if (event.pointerType === 'mouse' && viewport.hasPointerCapture(event.pointerId)) viewport.scrollBy(-event.movementX, -event.movementY);
};
