// Hides cookie dialogs and the user's --hide selectors, and takes animations to their ends.
// A dialog is hidden and not answered, since an answer would be a change that the site records.
({ selectors, topic, answerLabel }) => {
  const MARK = "data-wavecrawl-dialog";
  const isAboutCookies = new RegExp(topic, "iu");
  const isAnswer = new RegExp(answerLabel, "iu");
  // The ids, classes and tags of consent libraries have these words in them.
  const VENDORS = /onetrust|didomi|usercentrics|sp_message|truste[-_]|tarteaucitron|klaro|orejime|osano-cm|termly|borlabs|axeptio|cookiebot|qc-cmp|cmpbox|iubenda-cs|cky-consent|fc-consent/i;
  const NAMES = /(?<!(has|with|no)[-_])cookie[-_]?(consent|banner|bar|notice|law|popup|modal|dialog|message|wall|notification)|(?<!(has|with|no)[-_])(consent|gdpr)[-_]?(banner|bar|notice|manager|popup|modal|dialog)/i;
  const CONTROLS = "button, [role=button], input[type=button], input[type=submit], a:not([href]), a[href^='#'], a[href^='javascript:' i], a[class*=btn i], a[class*=button i], [onclick]";
  const { body, documentElement: html } = document;
  if (!(body instanceof HTMLElement)) return true;

  const force = (element, styles) => {
    for (const [name, value] of Object.entries(styles)) element.style?.setProperty(name, value, "important");
  };
  const parentOf = (element) => element.parentElement ?? element.getRootNode().host;
  const nameOf = (element) => ["id", "class", "title", "aria-label"].map((name) => element.getAttribute(name)).join(" ") + element.localName;
  const labelOf = (control) => `${control.value || control.textContent.trim() || control.ariaLabel || ""}`.trim();
  const isFixed = (element) => element.matches("dialog[open]") || getComputedStyle(element).position === "fixed";
  const isNamed = (element) => VENDORS.test(nameOf(element)) || NAMES.test(nameOf(element));
  const isMarkedAsDialog = (element) => element.matches("dialog, [role*=dialog]") || isNamed(element);
  const floats = (element) => isFixed(element) || isMarkedAsDialog(element) || getComputedStyle(element).position === "sticky";
  const boxesAround = (element) => {
    const boxes = [];
    for (let box = parentOf(element); box && box !== body && box !== html; box = parentOf(box)) boxes.push(box);
    return boxes;
  };
  // A link or a button that says "Cookies" does not make its surroundings a dialog.
  const tellsOfCookies = (box) => {
    let prose = box.innerText ?? "";
    for (const control of box.querySelectorAll("a, button")) prose = prose.replace(control.innerText, "");
    return prose.trim().length >= 12 && isAboutCookies.test(prose);
  };
  const holdsContent = (box) =>
    box.matches("main, article") || box.querySelector("main, article, [role=main], nav") || (box.innerText ?? "").length > 6000 || box.querySelectorAll("a[href]").length > 25;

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

  // A dialog is the smallest box that has an answer and tells of cookies, if it is set apart.
  const dialogAround = (answer) => {
    const boxes = boxesAround(answer);
    const at = boxes.findIndex(tellsOfCookies);
    if (at < 0 || holdsContent(boxes[at])) return undefined;
    const around = boxes.slice(at);
    const isApart = boxes[at].querySelector("h1") ? around.some(isMarkedAsDialog) && around.some(isFixed) : around.some(floats);
    return isApart ? boxes[at] : undefined;
  };
  const mentionsCookies = roots.some((root) => isAboutCookies.test((root === document ? body : root).textContent));
  const answers = (mentionsCookies ? roots : [])
    .flatMap((root) => Array.from(root.querySelectorAll(CONTROLS)))
    .filter((control) => labelOf(control).length < 60 && isAnswer.test(labelOf(control)) && control.checkVisibility());
  // One in a frame, in a closed shadow root or in an unknown language is known by its name alone.
  const isNamedDialog = (box) =>
    isNamed(box) &&
    box.checkVisibility() &&
    (isFixed(box) || box.getBoundingClientRect().height < 2) &&
    !holdsContent(box) &&
    (VENDORS.test(nameOf(box)) || !box.querySelector("h1"));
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
    // What is left of the boxes around it may be a heading, a frame or a backdrop.
    for (const box of boxesAround(dialog).filter(floats)) {
      const rest = Array.from(box.querySelectorAll("a[href], input, img, h1, canvas, iframe"));
      if (box.innerText.trim().length > 60 || rest.some((element) => element.checkVisibility())) break;
      if (box.matches("dialog:modal")) box.close();
      force(box, { display: "none" });
    }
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
