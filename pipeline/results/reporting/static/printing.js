// This file prepares the view that is open for the printer. On the screen, checks are folded and
// tables show their first rows. On paper, everything is open and every row is there.

/** `tablesInView` returns the tables of the view that is open, and makes those that are missing. */
function listenToPrinting(tablesInView) {
  let folded = [];
  const setPrinting = (isPrinting) => {
    for (const table of tablesInView()) {
      table.isPrinting = isPrinting;
      table.render();
    }
    for (const details of folded) details.open = isPrinting;
  };
  addEventListener("beforeprint", () => {
    folded = [...document.querySelectorAll(".view:not([hidden]) details:not([open])")];
    setPrinting(true);
  });
  addEventListener("afterprint", () => setPrinting(false));
  $("print").onclick = () => print();
}
