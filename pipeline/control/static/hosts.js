"use strict";
// This file shows the table of hosts, and what can be done to each.

const HOST_FIGURES = { waiting: "waiting", done: "done", failed: "failed", left_out: "left out" };

/** Send a command on a host, after a question if it drops URLs or would end the run. */
async function sendForHost(host, action, form = null) {
  const waiting = view.hosts.find((each) => each.host === host)?.waiting;
  const urls = waiting ? `the ${number(waiting)} waiting URLs` : "the waiting URLs";
  let question = null;
  if (action === "purge") question = `Leave out ${urls} of ${host}? Restore brings them back.`;
  if (action === "disable" && waiting && waiting >= view.counts.waiting && !view.stays_up) {
    question = `${host} is the last host with work, so the run will end. Disable it?`;
  }
  if (action === "purge" && waiting >= view.counts.waiting && !view.stays_up) {
    question = `Leave out ${urls} of ${host}? Nothing else waits, so the run will end.`;
  }
  if (question && !(await confirmed(question, action === "purge" ? "Purge" : "Disable"))) return false;
  return send("host", { host, action }, form);
}

function hostRow(host) {
  const field = make("input", { name: "delay", ariaLabel: "Delay", inputMode: "decimal" });
  const delay = make("form", { className: "setting" }, field, make("button", {}, "Set"));
  editable(delay, (value) => send("host", { host, delay: value }, delay));
  const button = (label) => {
    const made = make("button", {}, label);
    return onPress(made, () => sendForHost(host, made.textContent.toLowerCase()));
  };
  const [toggle, purge, restore] = ["Disable", "Purge", "Restore"].map(button);
  const labelled = (label, content = "") => {
    const made = cell(content);
    made.dataset.label = label;
    return made;
  };
  const figures = [...Object.values(HOST_FIGURES), "response"].map((label) => labelled(label));
  const buttons = make("td", { className: "buttons" }, toggle, purge, restore);
  const cells = [longCell(host), cell("", ""), ...figures, labelled("delay, s", delay), buttons];
  return make("tr", { host, delay, toggle, purge, restore }, ...cells);
}

/** Rows keep their places while the pointer or the focus is among them. */
function showHosts({ hosts, host_count }) {
  const body = $("hosts");
  const isInUse = body.matches(":hover, :has(input:focus)");
  const rows = new Map([...body.rows].map((row) => [row.host, row]));
  const wanted = hosts.map((host) => {
    const row = rows.get(host.host) ?? hostRow(host.host);
    const mean = host.mean_seconds === null ? "" : duration(host.mean_seconds);
    [host.state, ...Object.keys(HOST_FIGURES).map((name) => number(host[name])), mean]
      .forEach((text, n) => (row.cells[n + 1].textContent = text));
    row.cells[1].className = /scope$/.test(host.state) ? "muted" : "warning";
    row.cells[4].classList.toggle("bad", host.failed > 0);
    row.toggle.textContent = /^(in scope|waits)/.test(host.state) ? "Disable" : "Allow";
    row.purge.hidden = !host.waiting;
    row.restore.hidden = !host.purged;
    row.delay.elements.delay.placeholder = host.delay;
    row.delay.showValue(host.own_delay);
    return row;
  });
  if (isInUse) body.append(...wanted.filter((row) => !row.isConnected));
  else if (wanted.length !== rows.size || wanted.some((row, n) => row !== body.rows[n])) {
    body.replaceChildren(...wanted);
  }
  $("host-count").textContent = `${number(host_count)} crawled or waiting`;
}
