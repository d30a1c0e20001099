// The log viewer. It holds a window of a few pieces, which slides as one scrolls, so a log of any size opens at once.

const MOST_PIECES = 6;
const NEAR = 400; // pixels from an edge at which the next piece is fetched
const COLOUR_CODES = /\x1b\[[0-9;?]*[A-Za-z]/g;
const STAMP = /^\[\d{4}-\d\d-\d\dT[^\]]*\]/;

const make = (tag, properties) => Object.assign(document.createElement(tag), properties);

// Returns the class of each line. A traceback runs from its heading to the first line that is not indented.
function classify(lines) {
  let tracing = false;
  return lines.map((line) => {
    const text = line.replace(STAMP, "").replace(/^ (INFO|ERROR|WARNING) /, "");
    if (text.includes("Traceback (most recent call last)")) tracing = true;
    else if (tracing && /^\S/.test(text)) {
      tracing = false;
      return "raised";
    }
    if (tracing) return "trace";
    return { ERROR: "error", CRITICAL: "error", WARNING: "warning" }[line.match(/^\[[^\]]*\] (\w+)/)?.[1]] ?? "";
  });
}

function drawPiece(element, piece) {
  const lines = piece.text.replace(COLOUR_CODES, "").replace(/\r?\n$/, "").split(/\r?\n/);
  const classes = classify(lines);
  element.lastChild?.remove(); // it may have been unfinished
  for (let place = element.children.length; place < lines.length; place++) {
    const line = make("p", { className: classes[place] });
    const stamp = lines[place].match(STAMP)?.[0] ?? "";
    if (stamp) line.append(make("span", { className: "stamp", textContent: stamp }));
    line.append(lines[place].slice(stamp.length).replaceAll("\r", "\n"));
    element.append(line);
  }
  return Object.assign(element, { piece });
}

customElements.define("log-view", class extends HTMLElement {
  #work = Promise.resolve(); // changes to the window happen one at a time
  #waiting = 0;
  #search = 0;
  #size = 0;
  #timer;

  connectedCallback() {
    this.lines = this.querySelector(".lines");
    this.matches = this.querySelector(".matches");
    this.lines.onscroll = () => this.#waiting || this.#queue(() => this.#slide());
    this.onclick = ({ target }) => {
      const place = target.closest("[data-go]")?.dataset.go;
      if (place) this.#queue(() => (place === "start" ? this.#open({ from: 0 }) : this.#openEnd()));
    };
    this.querySelector("input").oninput = ({ target }) => this.#find(target.value, 0);
    this.#queue(() => this.#openEnd());
    this.#follow();
  }

  disconnectedCallback() {
    clearTimeout(this.#timer);
    this.#search++;
  }

  #queue(step) {
    this.#waiting++;
    // A failed fetch is tried again at the next beat, and the page itself reports a server that is away.
    return (this.#work = this.#work.then(step).catch(() => {}).finally(() => this.#waiting--));
  }

  // Callbacks write to the log after its attempt has ended, so that is followed too, at leisure.
  #follow(beatsSinceEnd = 0) {
    const beats = "running" in this.dataset ? 0 : beatsSinceEnd + 1;
    this.#timer = setTimeout(async () => {
      if (!document.hidden) await this.#queue(() => this.#slide({ following: true }));
      if (this.isConnected) this.#follow(beats);
    }, beats < 4 ? 400 : 4000);
  }

  async #fetch(url, parameters) {
    const answer = await (await fetch(`${url}&${new URLSearchParams(parameters)}`)).json();
    this.#size = answer.size ?? this.#size;
    return answer;
  }

  async #open(parameters) {
    const piece = await this.#fetch(this.dataset.piece, parameters);
    const empty = make("p", { className: "stamp", textContent: "running" in this.dataset ? "…" : this.dataset.noLog });
    this.lines.replaceChildren(piece.text ? drawPiece(make("div"), piece) : empty);
    this.lines.scrollTop = 0;
  }

  async #openEnd() {
    await this.#open({});
    this.lines.scrollTop = this.lines.scrollHeight;
    const raised = [...this.lines.querySelectorAll(".raised")].at(-1);
    if (raised && !("running" in this.dataset) && raised.offsetTop < this.lines.scrollTop) raised.scrollIntoView({ block: "center" });
  }

  async #slide({ following = false } = {}) {
    const { lines } = this;
    const [first, last] = [lines.firstChild, lines.lastChild];
    const below = () => lines.scrollHeight - lines.scrollTop - lines.clientHeight;
    if (!first?.piece) return this.#openEnd();
    if (lines.scrollTop < NEAR && first.piece.start > 0) await this.#prepend();
    const atEnd = last.piece.end >= this.#size;
    if (below() > NEAR || (atEnd && !following)) return;
    const piece = await this.#fetch(this.dataset.piece, { from: last.piece.end });
    const sticks = atEnd && below() < 8;
    if (sticks && piece.end < piece.size) return this.#openEnd(); // it is written faster than it can be read
    if (piece.text) this.#append(piece);
    if (sticks) lines.scrollTop = lines.scrollHeight;
  }

  async #prepend() {
    const { lines } = this;
    const element = drawPiece(make("div"), await this.#fetch(this.dataset.piece, { before: lines.firstChild.piece.start }));
    lines.prepend(element);
    lines.scrollTop += element.offsetHeight;
    if (lines.children.length > MOST_PIECES) lines.lastChild.remove();
  }

  #append(piece) {
    const { lines } = this;
    const earlier = lines.lastChild.piece;
    if (earlier.text.length < 100_000) drawPiece(lines.lastChild, { ...piece, start: earlier.start, text: earlier.text + piece.text });
    else lines.append(drawPiece(make("div"), piece));
    if (lines.children.length > MOST_PIECES) {
      const top = lines.scrollTop - lines.firstChild.offsetHeight;
      lines.firstChild.remove();
      lines.scrollTop = top;
    }
  }

  async #find(words, from) {
    const turn = ++this.#search;
    if (!from) this.matches.replaceChildren();
    for (let found = 0; words && from !== null && found < 200; ) {
      const answer = await this.#fetch(this.dataset.search, { q: words, from });
      if (turn !== this.#search) return;
      this.matches.append(...answer.matches.map((match) => this.#drawMatch(match, words)));
      [from, found] = [answer.resume, found + answer.matches.length];
    }
    if (!words) return;
    const onclick = ({ target }) => (target.remove(), this.#find(words, from));
    if (from !== null) this.matches.append(make("button", { textContent: `${this.dataset.more}…`, onclick }));
    else if (!this.matches.children.length) this.matches.append(make("p", { className: "soft", textContent: this.dataset.noMatch }));
  }

  #drawMatch({ offset, text }, words) {
    const start = Math.max(0, text.toLowerCase().indexOf(words.toLowerCase()));
    const end = start + words.length;
    const button = make("button", { onclick: () => this.#queue(() => this.#showAt(offset)) });
    button.append(text.slice(0, start), make("mark", { textContent: text.slice(start, end) }), text.slice(end));
    return button;
  }

  async #showAt(offset) {
    await this.#open({ from: offset });
    const line = this.lines.querySelector("p");
    line.classList.add("found");
    if (offset) await this.#prepend();
    line.scrollIntoView({ block: "center" });
  }
});
