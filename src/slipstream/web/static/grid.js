// The cells of the grid. The server sends a letter for each, and only the rows in view are given elements.

const MOVES = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] };
const MARGIN = 300;

customElements.define("task-grid", class extends HTMLElement {
  #drawn = new WeakMap(); // by row: what its cells were made from
  #listeners;

  connectedCallback() {
    this.#listeners = new AbortController();
    const options = { signal: this.#listeners.signal };
    const draw = () => this.#draw();
    document.addEventListener("drawn", draw, options);
    addEventListener("resize", draw, options);
    this.addEventListener("scroll", draw, options);
    this.addEventListener("keydown", (event) => this.#move(event), options);
    requestAnimationFrame(() => (this.scrollLeft = this.scrollWidth)); // the newest run is on the right
  }

  disconnectedCallback() {
    this.#listeners.abort();
  }

  #draw() {
    const rows = this.querySelectorAll(".cells");
    if (!rows.length) return;
    const runs = [...this.querySelectorAll(".run")];
    const height = rows[0].parentElement.offsetHeight;
    const first = Math.max(0, Math.floor((this.scrollTop - MARGIN) / height));
    const last = Math.min(rows.length, Math.ceil((this.scrollTop + this.clientHeight + MARGIN) / height));
    const columns = runs.map((run) => run.id + run.dataset.date).join();
    for (let place = first; place < last; place++) {
      const row = rows[place];
      const source = [row.dataset.task, row.dataset.group, row.dataset.cells, columns, this.dataset.names].join();
      if (this.#drawn.get(row) !== source) this.#fill(row, runs);
      this.#drawn.set(row, source);
    }
  }

  #fill(row, runs) {
    const states = this.dataset.states.split(" ");
    const names = this.dataset.names.split("|");
    const { task, group, cells } = row.dataset;
    const path = task ? `/tasks/${encodeURIComponent(task)}` : `?group=${encodeURIComponent(group)}`;
    while (row.children.length > runs.length) row.lastChild.remove();
    runs.forEach((run, column) => {
      const cell = row.children[column] ?? row.appendChild(document.createElement("a"));
      const state = cells.charCodeAt(column) - "a".charCodeAt(0);
      cell.tabIndex = -1;
      cell.className = state < 0 ? "" : `dot is-${states[state]}`;
      cell.title = state < 0 ? "" : `${names[state]} · ${task ?? group} · ${run.dataset.date}`;
      if (state < 0) cell.removeAttribute("href");
      else cell.href = run.href + path;
    });
  }

  #move(event) {
    const move = MOVES[event.key];
    const rows = [[...this.querySelectorAll(".run")], ...[...this.querySelectorAll(".cells")].map((row) => row.children)];
    const row = rows.findIndex((cells) => [...cells].includes(event.target));
    if (!move || row < 0 || event.altKey || event.metaKey) return;
    event.preventDefault();
    rows[row + move[0]]?.[[...rows[row]].indexOf(event.target) + move[1]]?.focus();
  }
});
