// Finds the parts of a login form, and marks each with the attribute `data-wavecrawl-login`.
// Returns the names of those that it has found, and what the page says has gone wrong.
({ loginLabel }) => {
  const MARK = "data-wavecrawl-login";
  const isLoginLabel = new RegExp(loginLabel, "iu");
  const roots = [document];
  for (const root of roots) {
    for (const element of root.querySelectorAll("*")) {
      element.removeAttribute(MARK);
      if (element.shadowRoot) roots.push(element.shadowRoot);
    }
  }
  const isShown = (element) => {
    const { width, height, right, bottom } = element.getBoundingClientRect();
    return element.checkVisibility({ visibilityProperty: true }) && width > 2 && height > 2 && right + scrollX > 0 && bottom + scrollY > 0;
  };
  const shown = (selector) => roots.flatMap((root) => Array.from(root.querySelectorAll(selector))).filter(isShown);
  const labelOf = (control) => `${control.value || ""} ${control.textContent} ${control.ariaLabel ?? ""}`.trim();
  const nameOf = (field) => `${field.type} ${field.name} ${field.id} ${field.autocomplete} ${field.placeholder}`;

  const fields = shown("input:not([readonly], :disabled)");
  const passwords = fields.filter((field) => field.type === "password");
  const buttons = shown("button, input[type=submit], input[type=button], [role=button]");
  const logsIn = (field) => buttons.some((button) => button.form === field.form && isLoginLabel.test(labelOf(button)));
  // A form to register may stand beside it, and mostly asks for the password twice.
  const singles = passwords.filter((field) => passwords.filter((other) => other.form === field.form).length === 1);
  const password = singles.find(logsIn) ?? singles[0];

  const texts = fields.filter((field) => /^(text|email|tel)$/.test(field.type) && !/search|captcha|otp|code/i.test(nameOf(field)));
  const isUserField = (field) => /user|e-?mail|login|account|ident|benutzer|usuario/i.test(nameOf(field));
  const before = password && texts.filter((field) => field.form === password.form && fields.indexOf(field) < fields.indexOf(password));
  const user = password ? (before.findLast(isUserField) ?? before.at(-1)) : texts.find(isUserField);

  // "Log in with ..." leads to another service.
  const isPlainLogin = (control) => isLoginLabel.test(labelOf(control)) && !/\b(with|via|mit|avec|con)\b/i.test(labelOf(control));
  const form = (password ?? user)?.form ?? null;
  const own = buttons.filter((button) => (button.form ?? button.closest("form")) === form);
  const submit = own.find(isPlainLogin) ?? own.find((button) => /^(next|continue|weiter|suivant)/i.test(labelOf(button)));
  const opener = [...buttons, ...shown("a")].find(isPlainLogin);

  const parts = { user, password, submit: (user || password) && submit, opener: !password && opener !== submit || !(user || password) ? opener : undefined };
  for (const [name, element] of Object.entries(parts)) element?.setAttribute(MARK, name);
  const complaints = shown("[role=alert], [class*=error i], [class*=alert i], [class*=negative i], [class*=invalid i], [class*=danger i]");
  return {
    url: location.href,
    parts: Object.keys(parts).filter((name) => parts[name]),
    complaint: complaints.map((element) => element.innerText?.trim()).find((text) => text && text.length < 300) ?? "",
  };
}
