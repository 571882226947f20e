// The block list. Its search lives in the address's fragment, so that it can be linked to and survives a reload.
import { getJson } from './api.js';
import { h, show } from './dom.js';
import { formatCount, formatDuration, formatSize, printable } from './format.js';
import { badge, inNodeOrder, muted, nodeLook, notice, swatch, table } from './parts.js';

const TYPING_PAUSE_MS = 200;
const form = document.getElementById('search');
const previous = document.getElementById('previous');
const next = document.getElementById('next');

export class BlockList {
  #nodes = [];
  /** The pages that were passed on the way to this one. */
  #passed = [];
  #page;
  #loading;
  #typing;

  constructor() {
    form.addEventListener('submit', (event) => event.preventDefault());
    form.addEventListener('input', () => {
      history.replaceState(null, '', `#${this.#search}`);
      clearTimeout(this.#typing);
      this.#typing = setTimeout(() => this.#turnTo([]), TYPING_PAUSE_MS);
    });
    previous.addEventListener('click', () => this.#turnTo(this.#passed.slice(0, -1)));
    next.addEventListener('click', () => this.#turnTo([...this.#passed, this.#page]));
    addEventListener('hashchange', () => {
      fillForm();
      this.#turnTo([]);
      document.getElementById('block-section').scrollIntoView();
    });
    fillForm();
  }

  /** Loads the page again, unless it is being loaded already. */
  refresh(nodes) {
    this.#nodes = nodes;
    if (this.#loading === undefined) this.#turnTo(this.#passed);
  }

  get #search() {
    return new URLSearchParams([...new FormData(form)].filter(([, value]) => value !== ''));
  }

  async #turnTo(passed) {
    this.#loading?.abort();
    const loading = new AbortController();
    this.#loading = loading;
    const query = this.#search;
    if (passed.length > 0) query.set('after', passed.at(-1).next);
    try {
      this.#showPage(await getJson(`api/blocks?${query}`, loading.signal), passed);
    } catch (error) {
      if (!loading.signal.aborted) show('blocks', notice(error.message));
    }
    if (this.#loading === loading) this.#loading = undefined;
  }

  #showPage(page, passed) {
    const { blocks, matches } = page;
    const skipped = passed.reduce((count, earlier) => count + earlier.blocks.length, 0);
    const range = `${formatCount(skipped + 1)}–${formatCount(skipped + blocks.length)} of ${formatCount(matches)}`;
    show('blocks', blocks.length === 0 ? notice('No block matches.') : table(columnsOf(this.#nodes), blocks));
    show('range', blocks.length > 0 && range);
    this.#page = page;
    this.#passed = passed;
    previous.disabled = passed.length === 0;
    next.disabled = page.next === undefined;
  }
}

function fillForm() {
  form.reset();
  for (const [name, value] of new URLSearchParams(location.hash.slice(1))) {
    const field = form.elements.namedItem(name);
    if (field !== null) field.value = value;
  }
}

function columnsOf(nodes) {
  const holderView = (nodeId) => {
    const { name, colour } = nodeLook(nodes, nodeId);
    return h('span', { class: 'holder', title: name }, swatch(colour), h('span', {}, name));
  };
  return [
    { title: 'Id', style: 'id', cell: ({ id }) => printable(id) },
    { title: 'Level', style: 'level wide', cell: ({ level }) => level },
    { title: 'Size', style: 'number', cell: ({ sizeBytes }) => formatSize(sizeBytes) },
    { title: 'Held in', style: 'wide', cell: tiersView },
    { title: 'Expires', style: 'wide', cell: expiryView },
    { title: 'Copies', style: 'number', cell: copiesView },
    { title: 'Nodes', style: 'holders', cell: ({ holders }) => holders.toSorted(inNodeOrder(nodes)).map(holderView) },
  ];
}

function tiersView({ memoryBytes, diskBytes }) {
  return [memoryBytes > 0 && 'memory', diskBytes > 0 && 'disk'].filter(Boolean).join(', ') || muted('–');
}

function expiryView({ expiresAt, evictable }) {
  if (expiresAt !== undefined) return `in ${formatDuration(expiresAt - Date.now())}`;
  return muted(evictable ? 'evictable' : '–');
}

function copiesView({ copies, replicas }) {
  if (copies === 0) return badge('bad', 'lost');
  return copies < replicas ? badge('warning', `${copies} of ${replicas}`) : String(copies);
}
