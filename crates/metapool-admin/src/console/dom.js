// The scripts are joined into one module, in the order that `mod.rs` gives.
// Whatever the service says enters the page as a text node, never as markup.

const $ = (id) => document.getElementById(id);

function element(tag, attributes = {}, ...children) {
  const isSvg = tag === 'svg' || tag === 'path';
  const node = isSvg ? document.createElementNS('http://www.w3.org/2000/svg', tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.filter(Boolean));
  return node;
}

// Leaves equal text alone, which keeps a selection and spares screen readers a repeat.
function write(node, text, tone) {
  if (node.textContent !== text) node.textContent = text;
  if (tone) node.dataset.tone = tone;
}

// Like `write`, for the service's sentences, which put keys between backticks.
function writeSentence(node, text, tone) {
  if (node.sentence !== text) node.replaceChildren(...text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? code(part) : part)));
  node.sentence = text;
  if (tone) node.dataset.tone = tone;
  return node;
}

// Gives `parent` a child for each item. Children outlive a poll, and so do focus and typing.
// `create(item)` returns the child, and optionally a function that brings it up to date.
function reconcile(parent, items, keyOf, create) {
  const before = parent.keyed ?? new Map();
  const wanted = new Map(items.map((item) => [keyOf(item), item]));
  for (const [key, [node]] of before) if (!wanted.has(key)) node.remove();
  parent.keyed = new Map();
  let next = parent.firstChild;
  for (const [key, item] of wanted) {
    const [node, update] = before.get(key) ?? create(item);
    parent.keyed.set(key, [node, update]);
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
    update?.(item);
  }
}

const tag = (text, tone) => element('span', { class: 'tag', 'data-tone': tone }, text);
const code = (text) => element('code', {}, text);
const cell = (...children) => element('td', {}, ...children);
const linkTo = (name) => `#${new URLSearchParams({ resource: name })}`;
const counted = (count, noun) => `${count} ${noun}${count === 1 ? '' : 's'}`;

function plain(value) {
  if (value === null || value === undefined) return 'off';
  return typeof value === 'object' ? JSON.stringify(value) : String(value);
}

const compact = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });
const amount = (value) => (Number.isInteger(value) && value < 10_000 ? String(value) : compact.format(value));

function span(seconds) {
  if (seconds === 0) return '0 ms';
  if (seconds < 0.001) return `${amount(seconds * 1e6)} µs`;
  if (seconds < 1) return `${amount(seconds * 1e3)} ms`;
  if (seconds < 120) return `${amount(seconds)} s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${amount(seconds / 3600)} h`;
}

const describeTerms = ({ ttl, guard }) => (ttl ? `, for ${ttl}` : '') + (guard ? `, guarded for ${guard}` : '');
const describeChanges = (changes) =>
  changes.map((change) => `${change.key} ${plain(change.old)} → ${plain(change.new)}`).join(', ');
