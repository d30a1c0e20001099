// Panning and zooming the graph, by mouse, touch or keyboard.

const SCALES = { least: 0.03, readable: 0.6, most: 2.5 };
const MARGIN = 28;
const DRAG_THRESHOLD = 4;
const PANS = { ArrowLeft: [80, 0], ArrowRight: [-80, 0], ArrowUp: [0, 80], ArrowDown: [0, -80] };

customElements.define("graph-view", class extends HTMLElement {
  #view = { x: 0, y: 0, scale: 1 };
  #pointers = new Map();
  #dragged = 0;
  #anchor = null; // the group that was just opened or closed, which should stay where it was
  #listeners;

  connectedCallback() {
    this.#listeners = new AbortController();
    const on = (name, listener, target = this) => target.addEventListener(name, listener, { signal: this.#listeners.signal, passive: false });
    on("pointerdown", (event) => this.#grab(event));
    on("pointermove", (event) => this.#drag(event), window);
    for (const name of ["pointerup", "pointercancel"]) on(name, (event) => this.#pointers.delete(event.pointerId), window);
    on("dragstart", (event) => event.preventDefault());
    on("wheel", (event) => this.#wheel(event));
    on("click", (event) => this.#click(event));
    on("keydown", (event) => this.#key(event));
    on("pointerover", (event) => this.#light(event.target));
    on("focusin", (event) => this.#reveal(event.target));
    on("drawn", () => this.#keepAnchor(), document);
    this.#fit(SCALES.readable);
    this.#bringIn(this.querySelector(".node.is-failed"));
  }

  disconnectedCallback() {
    this.#listeners.abort();
  }

  get #canvas() {
    return this.querySelector(".canvas");
  }

  #fit(least) {
    const [, , width, height] = this.#canvas.dataset.place.split(" ").map(Number);
    const fitting = Math.min(1.1, (this.clientWidth - 2 * MARGIN) / width, (this.clientHeight - 2 * MARGIN) / height);
    const scale = Math.max(least, fitting);
    const x = Math.max(MARGIN, (this.clientWidth - width * scale) / 2);
    this.#view = { x, y: (this.clientHeight - height * scale) / 2, scale };
    this.#pan(0, 0);
  }

  // To the middle, if it is out of sight.
  #bringIn(node) {
    if (!node) return;
    const [left, top, width, height] = node.dataset.place.split(" ").map((value) => value * this.#view.scale);
    const shift = (start, size, room) => (start < 0 || start + size > room ? (room - size) / 2 - start : 0);
    this.#pan(shift(this.#view.x + left, width, this.clientWidth), shift(this.#view.y + top, height, this.clientHeight));
  }

  #pan(right, down) {
    const view = this.#view;
    [view.x, view.y] = [view.x + right, view.y + down];
    this.#canvas.style.transform = `translate(${view.x}px, ${view.y}px) scale(${view.scale})`;
  }

  #zoom(factor, around) {
    const frame = this.getBoundingClientRect();
    const [x, y] = around ? [around.clientX - frame.x, around.clientY - frame.y] : [frame.width / 2, frame.height / 2];
    const view = this.#view;
    const change = Math.min(SCALES.most, Math.max(SCALES.least, view.scale * factor)) / view.scale;
    view.scale *= change;
    this.#pan((x - view.x) * (1 - change), (y - view.y) * (1 - change));
  }

  #grab(event) {
    if (event.button) return;
    this.#pointers.set(event.pointerId, event);
    this.#dragged = 0;
  }

  #drag(event) {
    const before = this.#pointers.get(event.pointerId);
    if (!before) return;
    const other = [...this.#pointers.values()].find((each) => each !== before);
    const apart = (one, two) => Math.hypot(one.clientX - two.clientX, one.clientY - two.clientY);
    if (other) this.#zoom(apart(event, other) / (apart(before, other) || 1), other);
    else this.#pan(event.clientX - before.clientX, event.clientY - before.clientY);
    this.#dragged += apart(event, before);
    this.#pointers.set(event.pointerId, event);
  }

  #wheel(event) {
    event.preventDefault();
    if (event.ctrlKey || event.metaKey) this.#zoom(Math.exp(-Math.max(-30, Math.min(30, event.deltaY)) / 100), event);
    else this.#pan(-event.deltaX, -event.deltaY);
  }

  #click(event) {
    if (event.detail && this.#dragged > DRAG_THRESHOLD) return event.preventDefault();
    const zoom = event.target.closest("[data-zoom]")?.dataset.zoom;
    if (zoom === "fit") this.#fit(SCALES.least);
    else if (zoom) this.#zoom(zoom === "in" ? 1.3 : 1 / 1.3);
    const group = event.target.closest("[aria-expanded]");
    if (group) this.#anchor = { id: group.dataset.node, expanded: group.ariaExpanded, place: group.getBoundingClientRect() };
  }

  #key(event) {
    const factor = { "+": 1.3, "=": 1.3, "-": 1 / 1.3 }[event.key];
    if (event.ctrlKey || event.metaKey || event.altKey || !(factor || PANS[event.key])) return;
    event.preventDefault();
    if (factor) this.#zoom(factor);
    else this.#pan(...PANS[event.key]);
  }

  #keepAnchor() {
    const group = this.#anchor && this.querySelector(`[data-node="${CSS.escape(this.#anchor.id)}"]`);
    if (!group || group.ariaExpanded === this.#anchor.expanded) return;
    const [was, now] = [this.#anchor.place, group.getBoundingClientRect()];
    this.#pan(was.x - now.x, was.y - now.y);
    this.#anchor = null;
  }

  #reveal(element) {
    if (!element.matches("[data-node]:focus-visible")) return;
    const [frame, box] = [this.getBoundingClientRect(), element.getBoundingClientRect()];
    const into = (low, high) => Math.max(0, low + MARGIN) + Math.min(0, high - MARGIN);
    this.#pan(into(frame.left - box.left, frame.right - box.right), into(frame.top - box.top, frame.bottom - box.bottom));
    this.#light(element);
  }

  #light(element) {
    const places = element.closest(".node")?.dataset.arrows.match(/\d+/g) ?? [];
    const bundles = places.length ? [...this.querySelectorAll(".arrows path")] : [];
    const arrows = bundles.flatMap((path) => path.getAttribute("d").split(/(?=M)/));
    this.querySelector(".lit path").setAttribute("d", places.map((place) => arrows[place]).join(""));
  }
});
