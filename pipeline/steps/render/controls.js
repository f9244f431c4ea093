// Finds and works the elements that a task's actions name. controls.py calls these functions.
// Each returns an object, in which `problem` says why the step cannot be taken yet.
(() => {
  const isShown = (element) => element.checkVisibility({ visibilityProperty: true });
  const matches = (selector) => {
    const found = [];
    const roots = [document];
    for (const root of roots) {
      found.push(...root.querySelectorAll(selector));
      for (const element of found.length ? [] : root.querySelectorAll("*")) {
        if (element.shadowRoot) roots.push(element.shadowRoot);
      }
    }
    return found;
  };
  // A cookie dialog that has been hidden can still be answered, and a page may draw its own
  // checkbox or list in place of the real one.
  const isUsable = (element) =>
    isShown(element) || element.closest("[data-wavecrawl-dialog]") || element.matches("select, [type=checkbox], [type=radio]");
  const withElement = (use) => (selector, ...values) => {
    const found = matches(selector);
    const element = found.find(isShown) ?? found.find(isUsable);
    if (!element) return { problem: found.length ? "the element is hidden" : "nothing matches the selector" };
    return element.matches(":disabled, [aria-disabled=true]") ? { problem: "the element is disabled" } : use(element, ...values);
  };
  const announce = (element) => {
    for (const type of ["input", "change"]) element.dispatchEvent(new Event(type, { bubbles: true, composed: true }));
  };

  return {
    find: withElement(() => ({})),
    has: (selector) => (matches(selector).length ? {} : { problem: "nothing matches the selector" }),

    // Returns the point for the mouse. An element that the mouse cannot reach is clicked at once.
    aim: withElement((element) => {
      for (const opener of [element.closest("a[target]"), element.form]) opener?.removeAttribute("target");
      element.scrollIntoView({ block: "center", inline: "center", behavior: "instant" });
      const box = element.getBoundingClientRect();
      const point = { x: box.x + box.width / 2, y: box.y + box.height / 2 };
      if (box.width && element.contains(element.getRootNode().elementFromPoint(point.x, point.y))) return { point };
      element.dispatchEvent(new MouseEvent("click", { bubbles: true, cancelable: true, composed: true }));
      return {};
    }),

    focus: withElement((element) => {
      element.focus();
      return {};
    }),

    // Selects a field's text, so that typing replaces it. A date or the like is set directly.
    clear: withElement((element, text) => {
      if (!element.matches("input, textarea") && !element.isContentEditable) return { problem: "the element is no text field" };
      element.focus();
      if (/^(date|time|month|week|color|range)/.test(element.type ?? "")) {
        element.value = text;
        announce(element);
        return element.value || !text ? {} : { problem: "the field does not take this value" };
      }
      if (element.select) element.select();
      else getSelection().selectAllChildren(element);
      return { needsTyping: true };
    }),

    select: withElement((element, wanted) => {
      if (!element.matches("select")) return { problem: "the element is no <select>" };
      const options = Array.from(element.options);
      const option = options.find((each) => each.value === wanted) ?? options.find((each) => each.label.trim() === wanted);
      if (!option) return { problem: "it has no such option" };
      option.selected = true;
      announce(element);
      return {};
    }),
  };
})()
