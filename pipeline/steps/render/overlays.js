// Hides cookie dialogs and the user's --hide selectors, and takes animations to their ends.
// A dialog is hidden and not answered, since an answer would be a change that the site records.
({ selectors, topic, answerLabel }) => {
  const MARK = "data-wavecrawl-dialog";
  const isAboutCookies = new RegExp(topic, "iu");
  const isAnswer = new RegExp(answerLabel, "iu");
  // The ids, classes and tags of consent libraries have one of these words in them.
  const NAMES = /cookie|consent|gdpr|(^|[\s_-])(cmp|cc|cky|iubenda)([\s_-]|box|$)|onetrust|didomi|usercentrics|sp_message|truste|tarteaucitron|klaro|orejime|osano|termly|borlabs|axeptio/i;
  const CONTROLS = "button, [role=button], input[type=button], input[type=submit], a:not([href]), a[href^='#'], a[href^='javascript:' i], a[class*=btn i], a[class*=button i], [onclick]";
  const { body, documentElement: html } = document;
  if (!(body instanceof HTMLElement)) return true;

  const force = (element, styles) => {
    for (const [name, value] of Object.entries(styles)) element.style?.setProperty(name, value, "important");
  };
  const parentOf = (element) => element.parentElement ?? element.getRootNode().host;
  const nameOf = (element) => ["id", "class", "title", "aria-label"].map((name) => element.getAttribute(name)).join(" ") + element.localName;
  const labelOf = (control) => `${control.value || control.textContent.trim() || control.ariaLabel || ""}`.trim();
  const floats = (element) => element.matches("dialog[open]") || /fixed|sticky|absolute/.test(getComputedStyle(element).position);
  const isFixed = (element) => element.matches("dialog[open]") || getComputedStyle(element).position === "fixed";
  const textOf = (element) => `${element.innerText ?? ""} ${element.shadowRoot?.textContent ?? ""}`;
  const holdsContent = (element) =>
    element.querySelector("main, article, [role=main]") || (element.innerText ?? "").length > 6000 || element.querySelectorAll("a[href]").length > 25;

  // The top three levels of the page, where libraries put their dialogs.
  const outer = [body];
  for (let level = 0, from = 0; level < 3; level++) {
    const parents = outer.slice(from);
    from = outer.length;
    for (const parent of parents) {
      const children = [...parent.children, ...(parent.shadowRoot?.children ?? [])];
      outer.push(...(children.length > 60 ? [...children.slice(0, 30), ...children.slice(-30)] : children));
    }
  }
  const roots = [document, ...outer.map((element) => element.shadowRoot).filter(Boolean)];

  // A dialog is the outermost box around an answer that floats or is named, and is about cookies.
  const dialogAround = (answer) => {
    let dialog;
    for (let box = parentOf(answer); box && box !== body && box !== html; box = parentOf(box)) {
      const isNamed = NAMES.test(nameOf(box));
      if (!isNamed && !floats(box)) continue;
      const isPagePart = !isNamed && box.querySelector("nav, h1") && !box.matches("dialog, [role*=dialog]");
      if (holdsContent(box) || isPagePart) break;
      if (isAboutCookies.test(textOf(box)) && (floats(box) || !box.querySelector("h1"))) dialog = box;
    }
    return dialog;
  };
  const answers = roots
    .flatMap((root) => Array.from(root.querySelectorAll(CONTROLS)))
    .filter((control) => labelOf(control).length < 60 && isAnswer.test(labelOf(control)) && control.checkVisibility());
  // One in a frame, in a closed shadow root or in an unknown language is known by its name alone.
  const isNamedDialog = (box) =>
    NAMES.test(nameOf(box)) &&
    box.checkVisibility() &&
    !holdsContent(box) &&
    !box.querySelector("nav") &&
    (isFixed(box) || Array.from(box.children).some(isFixed) || (box.localName.includes("-") && !box.childNodes.length));
  const dialogs = new Set([...answers.map(dialogAround), ...outer.slice(1).filter(isNamedDialog)]);
  dialogs.delete(undefined);

  const isBackdrop = (element) => {
    if (!isFixed(element) || element.innerText?.trim() || element.querySelector("img, video, canvas, iframe, svg")) return false;
    const { width, height } = element.getBoundingClientRect();
    return width >= 0.9 * innerWidth && height >= 0.9 * innerHeight && parseInt(getComputedStyle(element).zIndex) > 0;
  };
  const unlock = () => {
    const covering = document.elementsFromPoint(innerWidth / 2, innerHeight / 2);
    for (const element of [...outer.slice(1), ...covering]) {
      if (isBackdrop(element)) force(element, { display: "none" });
    }
    for (const element of [html, body]) {
      const style = getComputedStyle(element);
      if (/hidden|clip/.test(style.overflowY)) force(element, { overflow: "visible" });
      if (style.position === "fixed") force(element, { position: "static" });
    }
    for (const element of [html, body, ...body.children]) {
      if (getComputedStyle(element).filter.includes("blur")) force(element, { filter: "none" });
      element.removeAttribute("inert");
    }
  };

  for (const dialog of dialogs) {
    for (const modal of [dialog, ...dialog.querySelectorAll("dialog[open]")]) {
      if (modal.matches(":modal")) modal.close?.();
    }
    dialog.setAttribute(MARK, "");
    force(dialog, { display: "none" });
  }
  const hidden = selectors.flatMap((selector) => roots.flatMap((root) => Array.from(root.querySelectorAll(selector))));
  const hasHiddenModal = hidden.some(isFixed);
  for (const element of hidden) {
    if (element.matches("dialog:modal")) element.close();
    force(element, { display: "none" });
  }
  if (dialogs.size || hasHiddenModal) unlock();

  for (const animation of roots.flatMap((root) => root.getAnimations())) {
    const end = animation.effect?.getComputedTiming().endTime; // which is no number if scrolling drives it
    if (animation.playState === "running" && animation.playbackRate && end <= 10000) animation.finish();
  }
  return true;
}
