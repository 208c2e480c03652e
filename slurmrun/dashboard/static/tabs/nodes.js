import { badge, card, div, fill, h, heading, meter, muted, tile } from "../dom.js";
import { searchBox, table } from "../table.js";

const probes = new Map(); // Results by cluster. A probe submits jobs, so they are kept when the tab changes.

export default function nodes(page) {
  const [search, tiles, probed] = [searchBox(), div("tiles"), muted("")];
  const health = (node) => probes.get(page.cluster)?.found[node.name];
  const list = table(
    [
      { title: "Node", value: (node) => node.name, className: "mono" },
      { title: "State", value: (node) => node.state, show: (node) => badge(node.state) },
      { title: "Free devices", value: (node) => node.devices_free, show: free },
      { title: "Use", value: use },
      { title: "Partitions", value: (node) => node.partitions.join(", ") },
      { title: "Reason", value: (node) => node.reason, className: "clip" },
      { title: "Health", value: (node) => health(node)?.verdict, show: (node) => health(node) && badge(health(node).verdict) },
      { title: "DCGM", value: (node) => health(node)?.dcgm, className: "clip" },
      { title: "XID and findings", value: (node) => findings(health(node)).join("\n"), show: (node) => report(health(node)), className: "lines" },
    ],
    { search, perPage: 50, nothing: "Slurm lists no nodes." },
  );
  let known = [];

  function show(rows) {
    known = rows;
    const sum = (key) => rows.reduce((total, node) => total + node[key], 0);
    const partlyUsed = rows.filter((node) => use(node) === "partly used");
    const at = probes.get(page.cluster)?.at;
    probed.textContent = at ? `Probed at ${at.toLocaleTimeString()}` : "A probe submits short jobs";
    fill(
      tiles,
      tile("Whole nodes free", `${sum("is_free")} of ${rows.length}`),
      tile("Devices free", `${sum("devices_free")} of ${sum("devices_total")}`),
      tile("Free on partly used nodes", partlyUsed.reduce((total, node) => total + node.devices_free, 0)),
      tile("Down or drained", rows.filter((node) => use(node) === "out of service").length),
    );
    list.show(rows);
  }

  const probe = page.button("Probe health", async () => {
    probes.set(page.cluster, { found: await page.post("health"), at: new Date() });
    show(known);
  });
  page.watch("nodes", {}, show);
  return [heading("Nodes", probed, probe, search), tiles, card(null, list.element)];
}

function use(node) {
  if (/down|drain|fail/i.test(node.state)) return "out of service";
  return node.is_free ? "free" : node.devices_free ? "partly used" : "fully used";
}

function free(node) {
  return node.devices_total ? meter(node.devices_free, node.devices_total, `${node.devices_free}/${node.devices_total}`) : null;
}

function findings(health) {
  return health ? [...health.xids.map((xid) => `XID ${xid.code}: ${xid.meaning}`), ...health.notes] : [];
}

function report(health) {
  if (!health) return null;
  const summary = h("summary", {}, `${health.devices.length} devices`);
  const devices = h("details", { open: health.verdict === "faulty" }, summary, health.devices.join("\n"));
  return [findings(health).join("\n"), health.devices.length > 0 && devices];
}
