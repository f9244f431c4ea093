// This file lets the keyboard work the map. The map is one stop for Tab, and arrows move within it.

const DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const PAN_PIXELS = 80;
const ZOOM_STEP = 0.7;

/** Return the card that lies nearest to an element: in a direction, or in any if none is given. */
function nearestCard(cards, from, direction) {
  const start = middleOf(from.getBoundingClientRect());
  const cost = (card) => {
    const end = middleOf(card.getBoundingClientRect());
    const [x, y] = [end.x - start.x, end.y - start.y];
    if (!direction) return Math.hypot(x, y);
    const ahead = x * direction[0] + y * direction[1];
    const aside = Math.abs(x * direction[1] - y * direction[0]);
    return ahead > 1 ? ahead + 2 * aside : Infinity;
  };
  const costs = cards.map(cost);
  const least = Math.min(...costs);
  return least < Infinity ? cards[costs.indexOf(least)] : undefined;
}

function moveFocus(map, direction) {
  const cards = map.reachableCards();
  const next = cards.includes(document.activeElement)
    ? nearestCard(cards, document.activeElement, direction)
    : (cards.find((card) => card.matches(".chosen")) ?? nearestCard(cards, map.frame));
  if (!next) return;
  next.focus({ preventScroll: true });
  map.viewport.reveal(next);
}

function listenToKeys(map) {
  const open = () => map.activate(document.activeElement);
  const closer = () => map.viewport.zoom(ZOOM_STEP);
  const actions = {
    Enter: open,
    " ": open,
    Escape: () => goTo(map.addressAbove),
    "+": closer,
    "=": closer,
    "-": () => map.viewport.zoom(1 / ZOOM_STEP),
    0: () => map.viewport.fit(),
  };
  map.frame.onkeydown = (event) => {
    // The browser's own shortcuts, such as Alt+Left for Back, must keep working.
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    const direction = DIRECTIONS[event.key];
    if (direction && event.shiftKey) map.viewport.pan(-direction[0] * PAN_PIXELS, -direction[1] * PAN_PIXELS);
    else if (direction) moveFocus(map, direction);
    else if (actions[event.key]) actions[event.key]();
    else return;
    event.preventDefault();
  };
}
