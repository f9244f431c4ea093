// Makes a page show what waits for the reader, one step at a time: it scrolls what the page listens
// to, and presses "load more" buttons. For each step, growing.py calls `plan`, then `take`,
// and once the page has settled, `judge`.
({ selector, pressesButtons, showsImages, moreLabel, riskyLabel, riskyAttributes }) => {
  const { scrollTargets, clickTargets, observed, sleep, awaitSlowTimers, hasShadows } = __wavecrawl;
  const root = document.scrollingElement ?? document.documentElement;
  const isMoreLabel = new RegExp(moreLabel, "iu");
  const isRiskyLabel = new RegExp(riskyLabel, "iu");

  const findAll = (wanted) => {
    const roots = [document];
    for (const each of hasShadows() ? roots : []) {
      for (const element of each.querySelectorAll("*")) if (element.shadowRoot) roots.push(element.shadowRoot);
    }
    return roots.flatMap((each) => Array.from(each.querySelectorAll(wanted)));
  };
  const [within] = selector ? findAll(selector) : [];

  const nextFrames = () =>
    Promise.race([sleep(200), new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))]);
  const parentOf = (element) => element.parentElement ?? element.getRootNode().host;
  const canScroll = (element) =>
    element.scrollHeight > element.clientHeight + 1 &&
    element.clientHeight > 0 &&
    /auto|scroll/.test(getComputedStyle(element).overflowY);
  const listOf = (element) => {
    let list = parentOf(element);
    while (list && list !== root && !canScroll(list)) list = parentOf(list);
    return list ?? root;
  };

  // A picture or a link is observed to load it early, which adds nothing to the page.
  const awaitedElements = () =>
    Array.from(observed).filter(
      (element) => element.isConnected && (showsImages || !element.matches("img, picture, video, a[href]:not([href^='#'])")),
    );
  // Returns the elements whose scrolling the page would notice. The page itself comes last.
  const findLists = () => {
    if (within) return [within === document.body ? root : within];
    const listening = scrollTargets.has("all")
      ? document.querySelectorAll("body, body *")
      : [...scrollTargets, ...document.querySelectorAll("[onscroll]")];
    const lists = new Set(awaitedElements().map(listOf));
    for (const target of listening) {
      if (target instanceof Element && target !== root && target.isConnected && canScroll(target)) lists.add(target);
    }
    const pageListens = scrollTargets.has(window) || scrollTargets.has(document) || window.onscroll || document.onscroll;
    return lists.delete(root) || pageListens ? [...lists, root] : [...lists];
  };

  const progress = new Map(); // of each list
  const progressOf = (list) => progress.get(list) ?? progress.set(list, { stride: 1, triesAtEnd: 0 }).get(list);
  const screenOf = (list) => 0.9 * (list === root ? innerHeight : list.clientHeight);
  const distanceToEnd = (list) => list.scrollHeight - list.scrollTop - (list === root ? innerHeight : list.clientHeight);
  const scrollTo = (list, top) => list.scrollTo({ top, behavior: "instant" });
  const announce = (list) => (list === root ? document : list).dispatchEvent(new Event("scroll", { bubbles: list === root }));

  // The stride doubles while nothing happens, but it passes no element that waits to be seen.
  const scroll = (list) => {
    const screen = screenOf(list);
    const edge = list === root ? 0 : list.getBoundingClientRect().top;
    let distance = progressOf(list).stride * screen;
    for (const element of distance > screen ? awaitedElements() : []) {
      const below = element.getBoundingClientRect().top - edge;
      if (below > screen / 0.9 && list.contains(element)) distance = Math.min(distance, Math.max(screen, below - screen / 4));
    }
    const from = list.scrollTop;
    if (list !== root && awaitedElements().length) list.scrollIntoView({ block: "nearest", behavior: "instant" });
    scrollTo(list, from + distance);
    if (list.scrollTop <= from) progressOf(list).stuckAt = list.scrollHeight;
    return { list, from, hasSkipped: list.scrollTop - from > screen + 1 };
  };
  // A page may ignore events that come in quick succession, so the end gets one more after a pause.
  const nudge = async (list) => {
    progressOf(list).triesAtEnd += 1;
    await sleep(250);
    await awaitSlowTimers();
    announce(list);
    return { list };
  };

  // A button that has added nothing is known by its place too, since a page may make it anew.
  const fruitless = new Set();
  const placeOf = (button) => `${labelOf(button)} ${Math.round(button.getBoundingClientRect().top + scrollY)} ${button.offsetLeft}`;
  const wordsOf = (element) =>
    Array.from(element.childNodes, (node) => {
      if (!(node instanceof Element)) return node instanceof Text ? node.data : "";
      return node.matches("[aria-hidden=true], [class*=icon i], [class*=symbols], svg") ? " " : wordsOf(node);
    }).join("");
  const labelOf = (element) =>
    ((element instanceof HTMLInputElement ? element.value : wordsOf(element)).trim() || element.ariaLabel || "")
      .slice(0, 200)
      .replace(/[^\p{L}\p{M}]+/gu, " ")
      .trim();
  const isSafe = (element) => {
    const control = element.closest("a, button, input") ?? element;
    const leadsAway = control.matches("a[href]:not([href=''], [href^='#'], [href^='javascript:' i]), a[href^='#/'], a[href^='#!/']");
    const submits = control.form && (control.type === "submit" || control.type === "image");
    const isPost = submits && (control.getAttribute("formmethod") ?? control.form.getAttribute("method"))?.toLowerCase() === "post";
    const isMarked = riskyAttributes.some((name) => control.hasAttribute(name));
    const asksFirst = /confirm/i.test(control.getAttribute("onclick") ?? "");
    const opensMenu = control.matches("[aria-haspopup]:not([aria-haspopup=false]), nav:not([class*=pagi i]) *, header *");
    const isRisky = isRiskyLabel.test(`${labelOf(control)} ${control.title} ${control.ariaLabel ?? ""}`);
    return !(leadsAway || isPost || isMarked || asksFirst || opensMenu || isRisky || control.disabled);
  };
  // The last button is taken first, since those before it mostly unfold a single text.
  const findButton = () => {
    if (!pressesButtons) return undefined;
    const controls = "button, input[type=button], input[type=submit], [role=button], a:not([href]), a[href=''], a[href^='#'], a[href^='javascript:' i]";
    const isButton = (element) =>
      element.childElementCount < 5 &&
      (element.matches(controls) || element.onclick || clickTargets.has(element) || /more/i.test(`${element.id} ${element.className}`));
    const candidates = findAll(`${controls}, div:not(:has(> div, > p, > ul, > button, > a)), span[class*=more i], span[onclick]`);
    return candidates.findLast(
      (element) =>
        isButton(element) &&
        !fruitless.has(element) &&
        isMoreLabel.test(labelOf(element)) &&
        !fruitless.has(placeOf(element)) &&
        element.checkVisibility({ visibilityProperty: true }) &&
        isSafe(element),
    );
  };
  const viewOf = () => `${location.pathname}${location.hash.split("?")[0]}`.replace(/#$|\/page\/\d+\/?$|\/$/, "");
  const press = (button) => {
    const step = { button, place: placeOf(button), view: viewOf(), html: document.documentElement.outerHTML };
    button.click();
    return step;
  };

  const measure = (list) => ({
    elements: (hasShadows() ? findAll("*") : document.getElementsByTagName("*")).length,
    height: list?.scrollHeight ?? 0,
    links: new Set(Array.from(findAll("a[href]"), (link) => link.getAttribute("href"))),
  });
  let last; // the last step, with the measures from before it
  const judge = () => {
    const { list, button, before } = last;
    const after = measure(list);
    const hasNewLinks = Array.from(after.links).some((href) => !before.links.has(href));
    const dropped = Array.from(before.links).filter((href) => !after.links.has(href)).length;
    const hasMore = hasNewLinks || after.elements > before.elements;
    const isTaller = after.height > before.height;
    if (button) {
      // A router has put another view in this one's place.
      const hasLeft = viewOf() !== last.view && !button.isConnected && (dropped || after.elements < before.elements);
      if (hasLeft) return { leftFor: location.href, htmlBefore: last.html.toWellFormed() };
      if (!hasMore) fruitless.add(button).add(last.place);
      return { hasChanged: hasMore, hasLoaded: hasMore };
    }
    const state = progressOf(list);
    state.dropsRows ||= hasNewLinks && dropped > 0;
    state.stride = hasMore || isTaller || state.dropsRows ? 1 : 2 * state.stride;
    if (hasNewLinks || isTaller) state.triesAtEnd = 0;
    if (state.dropsRows && last.hasSkipped) scrollTo(list, last.from);
    return { hasChanged: hasMore || isTaller, hasLoaded: isTaller ? hasMore : hasNewLinks && last.isAtEnd };
  };

  let planned;
  // Returns the kind of the next step, or "" if there is none.
  const plan = () => {
    const lists = findLists();
    const hasWay = (list) => distanceToEnd(list) > 1 && progressOf(list).stuckAt !== list.scrollHeight;
    const list = lists.find(hasWay);
    const button = list ? undefined : findButton();
    const ended = list || button ? undefined : lists.find((each) => progressOf(each).triesAtEnd === 0);
    planned = { list, button, ended };
    return list || ended ? "scroll" : button ? "press" : "";
  };
  const take = async () => {
    const { list, button, ended } = planned;
    const before = measure(list ?? ended);
    last = list ? scroll(list) : button ? press(button) : await nudge(ended);
    last.before = before;
    last.isAtEnd = !!last.list && distanceToEnd(last.list) <= 1;
    await nextFrames();
    return true;
  };
  // A button that has added nothing so far may have set a timer for that.
  const awaitLateEffect = () => measure().elements <= last.before.elements + 2 && awaitSlowTimers();
  return { plan, take, awaitLateEffect, judge };
}
