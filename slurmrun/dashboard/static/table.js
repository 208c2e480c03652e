// A table with filtering, sorting and paging. It draws only one page, so it stays fast with thousands of rows.
import { div, empty, fill, h, loading, muted } from "./dom.js";

const collator = new Intl.Collator(undefined, { numeric: true });

// A column is {title, value(row), show(row), className}. `value` is what is searched and sorted.
export function table(columns, { nothing, perPage = 25, search } = {}) {
  let rows = null, order = null, direction = 1, at = 0;
  const body = h("tbody");
  const foot = div("pager");
  const state = div("", loading());
  const heads = columns.map((column) => {
    const sort = () => {
      [order, direction, at] = [column, order === column ? -direction : 1, 0];
      draw();
    };
    return h("th", { className: column.className ?? "" }, h("button", { onclick: sort }, column.title));
  });
  const grid = div("scroll", h("table", {}, h("thead", {}, h("tr", {}, heads)), body));
  const turn = (text, by) => h("button", { onclick: () => ((at += by), draw()) }, text);
  const [previous, next, place] = [turn("Previous", -1), turn("Next", 1), muted("")];
  fill(foot, place, previous, next);
  grid.hidden = foot.hidden = true;
  search?.addEventListener("input", () => ((at = 0), draw()));

  function matches() {
    const words = (search?.value ?? "").toLowerCase().split(/\s+/).filter(Boolean);
    const found = rows.filter((row) => {
      const text = words.length ? columns.map((column) => column.value(row)).join(" ").toLowerCase() : "";
      return words.every((word) => text.includes(word));
    });
    const compare = (a, b) => (typeof a === "number" && typeof b === "number" ? a - b : collator.compare(a ?? "", b ?? ""));
    return order ? found.sort((a, b) => direction * compare(order.value(a), order.value(b))) : found;
  }

  function cell(column, row) {
    const content = (column.show ?? column.value)(row);
    const title = column.className?.includes("clip") ? (column.value(row) ?? "") : "";
    return h("td", { className: column.className ?? "", title }, content == null || content === "" ? muted("–") : content);
  }

  function draw() {
    if (!rows) return;
    const found = matches();
    at = Math.max(0, Math.min(at, Math.ceil(found.length / perPage) - 1));
    const shown = found.slice(at * perPage, (at + 1) * perPage);
    fill(body, shown.map((row) => h("tr", {}, columns.map((column) => cell(column, row)))));
    fill(state, !found.length && empty(rows.length ? "Nothing matches the filter." : nothing));
    heads.forEach((head, index) => (head.ariaSort = columns[index] !== order ? null : direction > 0 ? "ascending" : "descending"));
    grid.hidden = !found.length;
    foot.hidden = found.length <= perPage;
    place.textContent = `${at * perPage + 1}–${at * perPage + shown.length} of ${found.length.toLocaleString("en")}`;
    previous.disabled = at === 0;
    next.disabled = (at + 1) * perPage >= found.length;
  }

  return {
    element: div("table", grid, state, foot),
    show(given) {
      rows = given;
      draw();
    },
  };
}

export const searchBox = () => h("input", { type: "search", placeholder: "Filter", ariaLabel: "Filter" });
