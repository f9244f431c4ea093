"use strict";

/** Let the user pan and zoom an SVG. `onCard` gets the number of a card that is clicked. */
function openMap(frame, source, onCard) {
  const svg = new DOMParser().parseFromString(source, "image/svg+xml").documentElement;
  for (const link of svg.querySelectorAll("a")) link.removeAttributeNS("http://www.w3.org/1999/xlink", "href");
  for (const title of svg.querySelectorAll("title")) title.remove();
  frame.append(svg);
  const view = svg.viewBox.baseVal;
  const whole = { x: view.x, y: view.y, width: view.width, height: view.height };
  const at = (x, y) => new DOMPoint(x, y).matrixTransform(svg.getScreenCTM().inverse());

  function zoom(factor, x, y) {
    const point = x === undefined ? { x: view.x + view.width / 2, y: view.y + view.height / 2 } : at(x, y);
    factor = Math.min(Math.max(view.width * factor, 250), 1.5 * whole.width) / view.width;
    view.x = point.x - (point.x - view.x) * factor;
    view.y = point.y - (point.y - view.y) * factor;
    view.width *= factor;
    view.height *= factor;
  }

  frame.addEventListener("wheel", (event) => {
    event.preventDefault();
    const pixels = event.deltaY * (event.deltaMode ? 30 : 1);
    zoom(Math.exp(pixels / (event.ctrlKey ? 100 : 400)), event.clientX, event.clientY);
  }, { passive: false });

  frame.onpointerdown = (down) => {
    if (down.button || !down.isPrimary) return;
    const held = at(down.clientX, down.clientY);
    let hasMoved = false;
    frame.setPointerCapture(down.pointerId);
    frame.onpointermove = ({ clientX, clientY }) => {
      hasMoved ||= Math.hypot(clientX - down.clientX, clientY - down.clientY) > 4;
      if (!hasMoved) return;
      const now = at(clientX, clientY);
      view.x += held.x - now.x;
      view.y += held.y - now.y;
    };
    frame.onpointerup = frame.onpointercancel = ({ type }) => {
      frame.onpointermove = frame.onpointerup = frame.onpointercancel = null;
      const card = down.target.closest(".node[id^=card]");
      if (card && !hasMoved && type === "pointerup") onCard(Number(card.id.slice(4)));
    };
  };

  const card = (number) => svg.getElementById(`card${number}`);
  return {
    zoom,
    fit: () => Object.assign(view, whole),
    thumbnail: (number) => card(number)?.querySelector("image")?.href.baseVal,
    /** Give a class to these cards alone. */
    mark(name, numbers) {
      for (const node of svg.querySelectorAll(`.${name}`)) node.classList.remove(name);
      for (const number of numbers) card(number)?.classList.add(name);
    },
    /** Bring a card into sight, unless it is. */
    reveal(number) {
      const [box, room] = [card(number)?.getBoundingClientRect(), frame.getBoundingClientRect()];
      if (!box || (box.left > room.left && box.right < room.right && box.top > room.top && box.bottom < room.bottom)) return;
      const middle = at(box.x + box.width / 2, box.y + box.height / 2);
      Object.assign(view, { x: middle.x - view.width / 2, y: middle.y - view.height / 2 });
    },
  };
}
