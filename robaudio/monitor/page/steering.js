// Steering and ignoring, by pointer and by keys, and the options that would make them permanent.
import { azimuthOf, degreesText, extent, wrap } from "angles";
import { byId, element, reconcile, setText } from "dom";
import { radiusIn } from "room";

const KEY_STEP = 5; // degrees
const LEAST_SECTOR = 4;
const USUAL_WIDTH = 30;
const TURNS = { ArrowLeft: KEY_STEP, ArrowRight: -KEY_STEP };

function options({ direction, width, ignore }) {
  const [flags, keywords] = [[], []];
  const add = (name, flag, keyword = flag) => {
    flags.push(`--${name} ${flag}`);
    keywords.push(`${name}=${keyword}`);
  };
  if (direction !== null) add("direction", direction);
  if (direction !== null && width !== USUAL_WIDTH) add("width", width);
  if (ignore.length) {
    const pairs = ignore.map((sector) => `(${sector.join(", ")})`);
    add("ignore", ignore.map((sector) => sector.join(":")).join(","), `[${pairs.join(", ")}]`);
  }
  return { flags: flags.join(" "), keywords: keywords.join(", ") };
}

async function copy(button) {
  const field = byId(button.dataset.copies);
  field.select();
  // Browsers offer the clipboard on localhost, but not on a robot's own address.
  await (navigator.clipboard?.writeText(field.value) ?? document.execCommand("copy"));
  button.textContent = "Copied";
  setTimeout(() => {
    button.textContent = "Copy";
  }, 1500);
}

export class Steering {
  #focus = { direction: null, width: USUAL_WIDTH, ignore: [] };
  #sweep = null; // a sector that is being drawn: where it began, and the degrees turned since
  #aim = null;

  /** `request` takes {direction} or {ignore}. */
  constructor(request, redraw) {
    this.request = request;
    const room = byId("room");
    const on = (type, handle) =>
      room.addEventListener(type, (event) => {
        handle(event);
        redraw();
      });
    const pointed = ({ offsetX, offsetY }) =>
      azimuthOf(offsetX - room.clientWidth / 2, offsetY - room.clientHeight / 2);
    on("pointerdown", (event) => {
      if (event.button) return;
      room.setPointerCapture(event.pointerId);
      this.#aimAt(pointed(event));
      this.#beginSweep();
    });
    // A finger in the circle drags a sector; beside it, it scrolls the page.
    on("touchstart", (event) => {
      const [{ clientX, clientY }, box] = [event.touches[0], room.getBoundingClientRect()];
      const [x, y] = [clientX - box.x - box.width / 2, clientY - box.y - box.height / 2];
      if (Math.hypot(x, y) < radiusIn(box.width, box.height)) event.preventDefault();
    });
    on("pointermove", (event) => this.#aimAt(pointed(event)));
    on("pointerup", () => this.#sweep && (this.#endSweep() || request({ direction: this.#aim })));
    for (const type of ["pointercancel", "pointerleave", "blur"])
      on(type, () => {
        this.#sweep = this.#aim = null;
      });
    on("keydown", (event) => this.#press(event));
    for (const button of document.querySelectorAll("[data-copies]"))
      button.onclick = () => copy(button);
  }

  #aimAt(azimuth) {
    const aim = Math.round(wrap(azimuth));
    if (this.#sweep)
      this.#sweep.turned = Math.max(
        -359,
        Math.min(this.#sweep.turned + wrap(aim - this.#aim), 359),
      );
    this.#aim = aim;
  }

  #beginSweep() {
    this.#sweep = { from: this.#aim, turned: 0 };
  }

  get #swept() {
    if (!(Math.abs(this.#sweep?.turned) >= LEAST_SECTOR)) return [];
    const { from, turned } = this.#sweep;
    return [[from + Math.min(turned, 0), from + Math.max(turned, 0)].map(wrap)];
  }

  /** False if it was too narrow to be a sector. */
  #endSweep() {
    const swept = this.#swept;
    this.#sweep = null;
    if (swept.length) this.request({ ignore: [...this.#focus.ignore, ...swept] });
    return swept.length > 0;
  }

  #press(event) {
    if (
      event.ctrlKey ||
      event.altKey ||
      event.metaKey ||
      !/^(Arrow(Left|Right)|Enter| |i|I|Escape)$/.test(event.key)
    )
      return;
    event.preventDefault();
    this.#aim ??= this.#focus.direction ?? 0;
    if (event.key in TURNS) this.#aimAt(this.#aim + TURNS[event.key]);
    else if (event.key === "Escape") this.#sweep = null;
    else if (this.#sweep) this.#endSweep();
    else if (event.key.toLowerCase() === "i") this.#beginSweep();
    else this.request({ direction: this.#aim });
    setText(
      byId("aim"),
      `${this.#sweep ? "Ignoring up to" : "Aimed at"} ${degreesText(this.#aim)}`,
    );
  }

  /** Show what is in force; return what the room should draw. */
  show({ direction = null, width = USUAL_WIDTH, ignore }) {
    const focus = (this.#focus = { direction, width, ignore: (ignore ?? []).filter(extent) });
    const chips = focus.ignore.map((sector, n) => ({
      key: `${n} ${sector}`,
      text: `Ignoring ${sector.map(degreesText).join(" to ")}`,
      undo: () => ({ ignore: this.#focus.ignore.filter((_, other) => other !== n) }),
    }));
    if (direction !== null) {
      chips.unshift({
        key: direction,
        text: `Steered to ${degreesText(direction)}`,
        undo: () => ({ direction: null }),
      });
    }
    reconcile(byId("focus"), chips, ({ text, undo }) => {
      const onclick = () => this.request(undo());
      return element("li", {}, element("button", { onclick, ariaLabel: `${text}: remove` }, text));
    });
    byId("options").hidden = !chips.length;
    for (const [id, text] of Object.entries(options(focus)))
      if (byId(id).value !== text) byId(id).value = text;
    return { aim: this.#aim, focus: { ...focus, ignore: [...focus.ignore, ...this.#swept] } };
  }
}
