import { badge, card, checkbox, div, duration, elapsed, fill, h, heading, moment, size, steps, tile } from "../dom.js";
import { searchBox, table } from "../table.js";

export default function jobs(page) {
  const search = searchBox();
  const [older, finished] = [h("input"), h("input")];
  const [mine, theirs] = [div("contents"), div("contents")];
  const runs = table(
    [
      { title: "Name", value: (run) => run.name, show: (run) => h("a", { href: page.link("jobs", run.id) }, run.name), className: "clip" },
      { title: "State", value: (run) => run.state, show: (run) => badge(run.state) },
      { title: "Step", value: (run) => run.step, show: steps },
      { title: "Stage", value: (run) => run.stage },
      { title: "Id", value: (run) => run.id, className: "mono clip" },
      { title: "Size", value: size, className: "number" },
      { title: "Time", value: elapsed, show: (run) => duration(elapsed(run)), className: "number" },
      { title: "Time left", value: (run) => run.time_left_s, show: (run) => duration(run.time_left_s), className: "number" },
      { title: "Submitted", value: (run) => run.submitted, show: (run) => moment(run.submitted) },
      { title: "Note", value: (run) => run.cause ?? run.reason, className: "clip" },
    ],
    { search, perPage: 10, nothing: ["No runs yet. ", h("a", { href: page.link("new") }, "Launch one")] },
  );
  const queue = table(
    [
      { title: "Job", value: (job) => job.job_id, className: "mono clip" },
      { title: "Name", value: (job) => job.name, className: "clip" },
      { title: "State", value: (job) => job.slurm_state, show: (job) => badge(job.slurm_state) },
      { title: "User", value: (job) => job.user },
      { title: "Partition", value: (job) => job.partition },
      { title: "Size", value: size, className: "number" },
      { title: "Time", value: (job) => job.elapsed_s, show: (job) => duration(job.elapsed_s || null), className: "number" },
      { title: "Priority", value: (job) => job.priority, className: "number" },
      { title: "Reason", value: (job) => job.reason, className: "clip" },
    ],
    { search, nothing: "The queue is empty." },
  );
  const count = (rows, key, state) => rows.filter((row) => row[key].toLowerCase() === state).length.toLocaleString("en");
  older.onchange = () =>
    page.watch("runs", { all: older.checked }, (rows) => {
      runs.show(rows);
      fill(mine, tile("My running runs", count(rows, "state", "running")), tile("My pending runs", count(rows, "state", "pending")));
    });
  finished.onchange = () =>
    page.watch("queue", { all: finished.checked }, (rows) => {
      queue.show(rows);
      fill(theirs, ["running", "pending"].map((state) => tile(`All ${state} jobs`, count(rows, "slurm_state", state))));
    });
  older.onchange();
  finished.onchange();

  const section = (title, file, text, all, content) => {
    const tools = div("tools", checkbox(text, all), page.download("CSV", () => ({ file, all: all.checked })));
    return Object.assign(card(null, div("heading", h("h2", {}, title), tools), content.element), { id: file });
  };
  return [
    heading("Jobs", search),
    div("tiles", mine, theirs),
    section("My runs", "runs", "Include older runs", older, runs),
    section("Queue", "queue", "Include finished jobs", finished, queue),
  ];
}
