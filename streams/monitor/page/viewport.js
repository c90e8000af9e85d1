// Zooms the graph, and lets a mouse drag it.

import {$} from './dom.js';

// By itself, the graph shrinks to fit only so far that its smallest text has 11 pixels.
const readable = 0.92, least = 0.1, most = 2, step = 1.25;

const viewport = $('graph');
// chosen is the scale that the user has asked for, if any.
let picture, size, scale, chosen;

function apply() {
  if (!picture) return;
  scale = chosen ?? Math.min(1, Math.max(readable, viewport.clientWidth / size.width));
  Object.assign(picture.style, {width: size.width + 'px', height: size.height + 'px', scale});
  Object.assign(picture.parentElement.style, {width: Math.floor(size.width * scale) + 'px', height: Math.floor(size.height * scale) + 'px'});
}

// frame shows a picture of the given size.
export function frame(element, width, height) {
  [picture, size] = [element, {width, height}];
  apply();
}

function zoom(to) {
  const [x, y] = [viewport.clientWidth / 2, viewport.clientHeight / 2], before = scale;
  const [left, top] = [viewport.scrollLeft + x, viewport.scrollTop + y];
  chosen = Math.min(most, Math.max(least, to));
  apply();
  viewport.scrollTo(left * scale / before - x, top * scale / before - y);
}

// zoomToRead leaves an overview, in which no name can be read.
export const zoomToRead = () => scale < readable / 2 && zoom(readable);

$('zoom-in').onclick = () => picture && zoom(scale * step);
$('zoom-out').onclick = () => picture && zoom(scale / step);
$('zoom-fit').onclick = () => picture && zoom(Math.min(1, viewport.clientWidth / size.width));
addEventListener('resize', apply);

viewport.onpointerdown = event => {
  if (event.pointerType === 'mouse' && event.button === 0 && event.target !== viewport && !event.target.closest('.step')) viewport.setPointerCapture(event.pointerId);
};
viewport.onpointermove = event => {
  if (event.pointerType === 'mouse' && viewport.hasPointerCapture(event.pointerId)) viewport.scrollBy(-event.movementX, -event.movementY);
};
