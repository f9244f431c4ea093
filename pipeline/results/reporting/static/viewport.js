// This file moves and zooms an SVG by mouse, wheel, one finger or a pinch. A box has `x`, `y`,
// `width` and `height`, in the units of the SVG unless it is said to be on the screen.

/** A pointer that has moved by fewer pixels than this still makes a click. */
const DRAG_PIXELS = 5;
const middleOf = (box) => ({ x: box.x + box.width / 2, y: box.y + box.height / 2 });

class Viewport {
  /** This is the width of the smallest card, by which the zoom is limited. */
  smallest = 200;
  #pointers = new Map();
  #isDragging = false;

  constructor(frame, svg) {
    Object.assign(this, { frame, svg });
    const { x, y, width, height } = svg.viewBox.baseVal;
    this.whole = { x, y, width, height };
    this.fit();
    frame.addEventListener("wheel", (event) => this.#onWheel(event), { passive: false });
    frame.onpointerdown = (event) => this.#onPress(event);
    frame.onpointermove = (event) => this.#onMove(event);
    frame.onpointerup = frame.onpointercancel = (event) => this.#pointers.delete(event.pointerId);
  }

  /** Show a box, or the whole picture, as large as the frame allows. */
  fit(box = this.whole, margin = 0) {
    const gap = margin * box.width;
    this.view = { x: box.x - gap, y: box.y - gap, width: box.width + 2 * gap, height: box.height + 2 * gap };
    this.svg.setAttribute("viewBox", Object.values(this.view).join(" "));
  }

  /** Multiply the width of what is shown, and keep a point of the screen in its place. */
  zoom(factor, screenPoint = middleOf(this.frame.getBoundingClientRect())) {
    const { x, y, width, height } = this.view;
    const point = this.#toPicture(screenPoint);
    const scale = Math.min(Math.max(width * factor, this.smallest), 1.5 * this.whole.width) / width;
    this.fit({ x: point.x - (point.x - x) * scale, y: point.y - (point.y - y) * scale, width: width * scale, height: height * scale });
  }

  /** Move the picture by this many pixels. */
  pan(right, down) {
    const scale = this.svg.getScreenCTM().a;
    this.fit({ ...this.view, x: this.view.x - right / scale, y: this.view.y - down / scale });
  }

  boxOf(element) {
    const { left, top, right, bottom } = element.getBoundingClientRect();
    const [start, end] = [this.#toPicture({ x: left, y: top }), this.#toPicture({ x: right, y: bottom })];
    return { x: start.x, y: start.y, width: end.x - start.x, height: end.y - start.y };
  }

  /** Bring an element into sight, unless it is. */
  reveal(element) {
    const room = this.frame.getBoundingClientRect();
    const box = element.getBoundingClientRect();
    if (box.width > room.width || box.height > room.height) return this.fit(this.boxOf(element), 1);
    if (box.left >= room.left && box.right <= room.right && box.top >= room.top && box.bottom <= room.bottom) return;
    this.pan(middleOf(room).x - middleOf(box).x, middleOf(room).y - middleOf(box).y);
  }

  #toPicture({ x, y }) {
    return new DOMPoint(x, y).matrixTransform(this.svg.getScreenCTM().inverse());
  }

  #onWheel(event) {
    event.preventDefault();
    const pixels = event.deltaY * (event.deltaMode ? 30 : 1);
    // A pinch on a touchpad arrives as the wheel with Ctrl, in small steps.
    this.zoom(Math.exp(pixels / (event.ctrlKey ? 100 : 400)), event);
  }

  #onPress(event) {
    if (event.button) return;
    if (event.isPrimary) this.#pointers.clear();
    this.#pointers.set(event.pointerId, { x: event.x, y: event.y });
    this.#isDragging = this.#pointers.size > 1;
  }

  #onMove(event) {
    const last = this.#pointers.get(event.pointerId);
    if (!last || !event.buttons) return;
    const distance = (a, b) => Math.hypot(a.x - b.x, a.y - b.y);
    this.#isDragging ||= distance(event, last) >= DRAG_PIXELS;
    if (!this.#isDragging) return;
    // The frame now gets the click that ends the drag, so that no card opens.
    this.frame.setPointerCapture(event.pointerId);
    const other = [...this.#pointers.values()].find((each) => each !== last);
    const fingers = this.#pointers.size;
    this.pan((event.x - last.x) / fingers, (event.y - last.y) / fingers);
    if (other && distance(event, other)) {
      this.zoom(distance(last, other) / distance(event, other), { x: (event.x + other.x) / 2, y: (event.y + other.y) / 2 });
    }
    this.#pointers.set(event.pointerId, { x: event.x, y: event.y });
  }
}
