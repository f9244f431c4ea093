// This file draws a section that is expanded. Its card becomes a tray with a small card for each
// of its sections and pages. The tray takes the room of the card, so it covers no neighbour and
// stays by its parent, and the map zooms in on it.

/** These lengths are in a tray's own units. A cell is a small card with its margin. */
const CELL = 220;
const TILE = { width: 204, height: 196, picture: 134 };
const BROKEN_COLOUR = "#d92d20";

/** Shorten text to a number of characters. The end of a path says more than its start. */
function clipped(text, length, keepsEnd = false) {
  const chars = [...text.replace(/\p{Cf}/gu, "")];
  if (chars.length <= length) return chars.join("");
  return keepsEnd ? `…${chars.slice(1 - length).join("")}` : `${chars.slice(0, length - 1).join("")}…`;
}

/** Break a title into at most four short lines. */
function wrapped(title) {
  const lines = title.match(/\S.{0,17}(?=\s|$)|\S{1,18}/gu) ?? [];
  return lines.length > 4 ? [...lines.slice(0, 3), `${lines[3]}…`] : lines;
}

function tileText(text, y, className) {
  return draw("text", { x: TILE.width / 2, y, class: className }, text);
}

/** Return a small card. `lines` stand in for its picture while it has none. */
function drawTile({ lines, picture, name, detail, colour, isPile }) {
  const { width, height } = TILE;
  const pane = { x: 6, y: 6, width: width - 12, height: TILE.picture };
  const image = picture && draw("image", { ...pane, href: picture, preserveAspectRatio: "xMidYMin slice" });
  image?.addEventListener("error", () => image.remove());
  return draw("g", { class: "card tile", tabindex: -1, role: "link", "aria-label": `${name}, ${detail}` },
    isPile && draw("polygon", { points: `8,-6 ${width + 6},-6 ${width + 6},${height - 8} 8,${height - 8}`, fill: "#fff", stroke: colour }),
    draw("path", { d: `M10 0H${width - 10}q10 0 10 10V${height - 10}q0 10-10 10H10q-10 0-10-10V10q0-10 10-10z`, fill: "#fff", stroke: colour, "stroke-width": 2 }),
    draw("rect", { ...pane, fill: colour === BROKEN_COLOUR ? "#fdecea" : "#eef1f6" }),
    ...lines.map((line, at) => tileText(line, 92 + 24 * (at - lines.length / 2), "stand-in")),
    image,
    tileText(clipped(name, 19, true), 164, "name"),
    tileText(clipped(detail, 26), 185, "detail"));
}

/** Return what the small card of a section or of a page shows. */
function describeTile(part, section, colour, map) {
  const isPile = part instanceof Section;
  const page = isPile ? part.pages[0] : part;
  const picture = map.thumbnailOf(page) ?? screenshotOf(page);
  const lines = wrapped(titleOf(page));
  if (isPile) {
    const broken = part.broken.length;
    const detail = plural(part.pages.length, "page") + (broken ? `, ${number(broken)} broken` : "");
    return { lines, picture, name: readable(part.prefix.slice(section.prefix.length)), detail, colour, isPile };
  }
  const name = short(crawl.pages.url[page]).match(/[^/]*\/?$/)[0];
  const failure = failureOf(page);
  const detail = failure || (picture ? titleOf(page) : `linked from ${plural(factOf(page, "links_in"), "page")}`);
  return { lines, picture, name, detail, colour: failure ? BROKEN_COLOUR : colour };
}

/** Return the buttons at a tray's top right. A button that is missing leaves its place empty. */
function drawButtons(map, buttons, { width, bar }, colour) {
  return buttons.flatMap((button, at) => {
    if (!button) return [];
    const transform = `translate(${width - bar * (1.3 + 0.9 * at)} ${bar * 0.18}) scale(${bar / 50})`;
    const element = draw("g", { class: "card button", tabindex: -1, role: "button", "aria-label": button.label, transform },
      draw("path", { d: "M0 0h38v38H0z", fill: "#fff", stroke: colour }), draw("text", { x: 19, y: 28 }, button.sign));
    map.actions.set(element, button.action);
    return [element];
  });
}

/** Return the measures of a tray that has this many parts and is centred in `box`. */
function measureTray(frame, count, box) {
  const maxColumns = Math.min(frame.clientWidth, frame.clientHeight) < 500 ? 3 : 5;
  const columns = Math.min(maxColumns, Math.max(2, Math.ceil(Math.sqrt(count))));
  const bar = (columns * CELL) / 10;
  const [width, height] = [columns * CELL + bar, columns * CELL + 1.3 * bar];
  const scale = Math.min(box.width / width, box.height / height);
  const [left, top] = [box.x + (box.width - width * scale) / 2, box.y + (box.height - height * scale) / 2];
  return { columns, bar, width, scale, left, top };
}

/**
 * Return the tray of a section, which fills `box`, and the card and the box of each part in it.
 * A section with too many parts shows one batch of them, which is the one that has `wanted`.
 */
function drawTray(map, section, box, colour, wanted) {
  const { parts } = section;
  const measures = measureTray(map.frame, parts.length, box);
  const { columns, bar, scale, left, top } = measures;
  const batch = columns ** 2;
  const start = Math.floor(Math.max(0, parts.indexOf(wanted)) / batch) * batch;
  const end = Math.min(start + batch, parts.length);
  const range = parts.length > batch ? ` · cards ${number(start + 1)}–${number(end)} of ${number(parts.length)}` : "";
  const buttons = [
    { sign: "×", label: "Fold this section", action: () => goTo(addressThatFolds(section)) },
    end < parts.length && { sign: "›", label: "Next cards", action: () => map.expand(section, parts[end]) },
    start > 0 && { sign: "‹", label: "Previous cards", action: () => map.expand(section, parts[start - 1]) },
  ];
  const outline = { x: (box.x - left) / scale, y: (box.y - top) / scale, width: box.width / scale, height: box.height / scale };
  const tray = draw("g", { class: "tray", transform: `translate(${left} ${top}) scale(${scale})`, "font-size": bar * 0.3 },
    draw("rect", { ...outline, rx: bar / 3, fill: "#f7f8fb", stroke: colour, "stroke-width": bar / 12 }),
    draw("text", { x: bar * 0.58, y: bar * 0.55, class: "title" }, clipped(section.name, 30, true)),
    draw("text", { x: bar * 0.58, y: bar * 0.92, class: "counts" }, plural(section.pages.length, "page") + range),
    ...drawButtons(map, buttons, measures, colour));

  const places = new Map();
  parts.slice(start, end).forEach((part, at) => {
    const x = bar / 2 + (CELL - TILE.width) / 2 + (at % columns) * CELL;
    const y = bar * 1.2 + Math.floor(at / columns) * CELL;
    const card = drawTile(describeTile(part, section, colour, map));
    card.setAttribute("transform", `translate(${x} ${y})`);
    map.actions.set(card, () => goTo(addressOfPart(part)));
    places.set(part, { card, box: { x: left + x * scale, y: top + y * scale, width: TILE.width * scale, height: TILE.height * scale } });
    tray.append(card);
  });
  return { tray, places };
}

/** A section folds into the tray that it lies in, or into the map if it has a card there. */
function addressThatFolds(section) {
  return section.card >= 0 ? "#map" : addressOfPart(section.parent);
}
