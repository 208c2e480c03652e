// The New job form. Launch submits exactly the values that the preflight checked.
import { badge, card, div, empty, field, fill, h, heading, muted, problem } from "../dom.js";
import { request } from "../page.js";

export default function launch(page) {
  const input = (name, placeholder = "") => h("input", { name, placeholder, autocomplete: "off", spellcheck: false });
  const area = (name, placeholder) => h("textarea", { name, placeholder, rows: 2, spellcheck: false });
  const [kind, about] = [h("select", { name: "kind", onchange: describe }), muted("")];
  const [nodes, devices] = [input("nodes"), input("devices")];
  const own = h("fieldset", { hidden: true }, field("Command", area("command", "train.py --epochs 3")), field("Code to upload", input("code", "A folder on this machine; none by default")));
  const result = div("stack");
  let recipes = [], checked = null;

  const values = () => Object.fromEntries(new FormData(form));
  const check = page.button("Preflight", async () => {
    const sent = values();
    forget();
    const found = await page.post("preflight", {}, sent).catch((error) => ({ error }));
    if (JSON.stringify(sent) !== JSON.stringify(values())) return;
    if (found.error) return fill(result, problem(found.error.message));
    checked = { ...sent, id: found.id };
    submit.disabled = found.findings.some((each) => each.level === "error");
    const findings = found.findings.map((each) => div("finding", badge(each.level), h("span", {}, each.where ? `${each.where}: ` : "", each.message)));
    fill(result, card("Preflight", findings.length ? findings : muted("Every check passed.")), card("Batch script", h("pre", { className: "code" }, found.script)));
  });
  const submit = page.button("Launch", async () => (location.hash = page.link("jobs", await page.post("launch", {}, checked))), "primary");
  const form = h(
    "form",
    { className: "card", oninput: forget, onsubmit: (event) => event.preventDefault() },
    field("Recipe or job type", kind),
    about,
    own,
    field("Name", input("name")),
    field("Image", input("image", "Default: from the recipe or the profile")),
    div("row", field("Nodes", nodes), field("Devices per node", devices), field("Time limit", input("time", "e.g. 12h"))),
    field("Mounts", area("mounts", "/data:/data:ro")),
    field("Environment", area("env", "NAME=value")),
    field("Other settings, as for --set", area("set", "args.steps=100")),
    div("tools", check, submit),
  );

  function forget() {
    checked = null;
    submit.disabled = true;
    fill(result, card(null, empty("Run the preflight to see the checks and the batch script. This does not submit the job.")));
  }

  function describe() {
    const recipe = recipes.find((each) => each.name === kind.value);
    own.hidden = own.disabled = Boolean(recipe);
    about.textContent = recipe?.description ?? `Your own command, started as a ${kind.value} job.`;
    nodes.placeholder = recipe?.nodes ?? 1;
    devices.placeholder = recipe?.devices_per_node ?? 0;
  }

  forget();
  request("GET", "kinds").then(
    (kinds) => {
      recipes = kinds.recipes;
      const group = (label, names) => h("optgroup", { label }, names.map((name) => new Option(name, name)));
      fill(kind, group("Recipes", recipes.map((each) => each.name)), group("Job types", kinds.types));
      describe();
    },
    (error) => fill(result, problem(error.message)),
  );
  return [heading(`New job on ${page.cluster}`), div("split", form, result)];
}
