import { card, checkbox, choices, div, empty, field, fill, h, heading, loading } from "../dom.js";

export default function logs(page, id) {
  const run = h("select", { ariaLabel: "Run", onchange: () => (location.hash = page.link("logs", run.value)) });
  const select = (pairs) => choices(h("select", { onchange: watch }), pairs);
  const [node, attempt, stage] = ["All", "Latest", "All"].map((text) => select([["", text]]));
  const source = select([["false", "The job"], ["true", "Slurm"]]);
  const tail = select([[200], [1000], [5000]]);
  const grep = h("input", { type: "search", placeholder: "Pattern, then Enter", onchange: watch });
  const follow = h("input", { checked: true, onchange: watch });
  const output = div("stack panes");
  let shown;
  const selection = () => ({ run: id, node: node.value, attempt: attempt.value, stage: stage.value, grep: grep.value, slurm: source.value });

  function watch() {
    if (!id) return;
    const isSlurm = source.value === "true";
    node.disabled = attempt.disabled = stage.disabled = isSlurm;
    follow.disabled = isSlurm || grep.value !== ""; // A search reads the whole log, so it is not repeated.
    fill(output, loading());
    shown = null;
    page.watch("logs", { ...selection(), tail: tail.value }, show, { once: follow.disabled || !follow.checked });
  }

  // Each node has its own pane, because lines from different nodes have no common order.
  function show(nodes) {
    const names = JSON.stringify(nodes.map(([name]) => name));
    if (names !== shown) {
      const other = source.value === "true" ? "Slurm's daemons" : "The batch script";
      const panes = nodes.map(([name]) => div("", h("h2", {}, name ?? other), h("pre", { className: "code log", tabIndex: 0 })));
      fill(output, panes.length ? panes : empty(grep.value ? "No line matches." : "No output."));
      shown = names;
    }
    output.querySelectorAll("pre").forEach((pane, index) => {
      const text = nodes[index][1].join("\n");
      if (text === pane.textContent) return;
      const atEnd = pane.scrollHeight - pane.scrollTop - pane.clientHeight < 40;
      pane.textContent = text;
      if (atEnd) pane.scrollTop = pane.scrollHeight;
    });
  }

  const controls = div(
    "filters",
    [field("Source", source), field("Node", node), field("Attempt", attempt), field("Stage", stage), field("Lines per node", tail)],
    field("Search", grep),
    checkbox("Follow", follow),
    page.download("Download", selection),
  );
  const body = card(null, id ? [controls, output] : loading());
  page.watch("runs", {}, (runs) => {
    if (!id && runs.length) return location.replace(page.link("logs", runs[0].id));
    if (!id) fill(body, empty("No runs yet. ", h("a", { href: page.link("new") }, "Launch one")));
    choices(run, [...new Set([id, ...runs.map((each) => each.id)])].map((each) => [each])).value = id;
  });
  run.hidden = !id;
  if (id) {
    page.watch("run", { run: id }, (found) => {
      const names = new Set([...found.node_list, ...found.history.flatMap((each) => each.node_list)]);
      choices(node, [["", "All"], ...[...names].map((name) => [name])]);
      choices(attempt, [["", "Latest"], ...found.history.map((each) => [each.attempt])]);
      choices(stage, [["", "All"], ...found.stages.map((name) => [name])]);
    });
    watch();
  }
  return [heading("Logs", run), body];
}
