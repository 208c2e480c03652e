// A page's connection to the server: its requests, its polls, and whether its data is out of date.
import { duration, h, problem } from "./dom.js";

const given = new URLSearchParams(location.search).get("token");
if (given) {
  localStorage.setItem("token", given); // Unlike a cookie, localStorage is separate for each port.
  history.replaceState(null, "", `/${location.hash}`);
}

export async function request(method, name, parameters = {}, body = undefined) {
  const query = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value !== "" && value != null));
  const response = await fetch(`/api/${name}?${query}`, {
    method,
    headers: { authorization: `Bearer ${localStorage.getItem("token")}` },
    body: JSON.stringify(body),
    signal: method === "GET" ? AbortSignal.timeout(30000) : undefined,
  }).catch(() => {
    throw new Error("`slurmrun dashboard` is not responding");
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

export class Page {
  #readings = new Map();
  #cleanups = [];
  closed = false;

  constructor(cluster) {
    this.cluster = cluster;
    this.#showFreshness();
  }

  link(...parts) {
    return `#/${[this.cluster, ...parts].map(encodeURIComponent).join("/")}`;
  }

  post(name, parameters, body) {
    return request("POST", name, { cluster: this.cluster, ...parameters }, body);
  }

  // Calls `show` whenever the data changes. It replaces the page's earlier watch of that name.
  async watch(name, parameters, show, { once = false } = {}) {
    const state = {};
    const isCurrent = () => !this.closed && this.#readings.get(name) === state;
    this.#readings.set(name, state);
    let shown;
    while (isCurrent()) {
      if (!document.hidden || shown === undefined) {
        const reading = await request("GET", name, { cluster: this.cluster, ...parameters }).catch((error) => ({
          stale: true,
          error: error.message,
        }));
        if (!isCurrent()) return;
        Object.assign(state, { stale: reading.stale, error: reading.error });
        if (reading.data != null) {
          state.answered = Date.now() - 1000 * reading.age_s;
          const text = JSON.stringify(reading.data);
          if (text !== shown) show(reading.data);
          shown = text;
        }
        this.#showFreshness();
        if (once && !reading.pending && !reading.stale) return;
        if (reading.pending) continue; // The server has already waited.
      }
      await new Promise((resolve) => setTimeout(resolve, 2000));
    }
  }

  unwatch(name) {
    this.#readings.delete(name);
    this.#showFreshness();
  }

  // A button that is busy while its work runs, and shows a failure above the page.
  button(text, work, className = "") {
    const button = h("button", { type: "button", className }, text);
    button.onclick = async () => {
      document.querySelector("main > .problem")?.remove();
      if (button.ariaBusy) return;
      button.ariaBusy = "true";
      try {
        await work();
      } catch (error) {
        if (this.closed) return;
        document.querySelector("main").prepend(problem(error.message));
        scrollTo(0, 0);
      } finally {
        button.ariaBusy = null;
      }
    };
    return button;
  }

  download(text, parameters) {
    return this.button(text, async () => h("a", { href: await this.post("download", parameters()), download: "" }).click());
  }

  onClose(cleanup) {
    this.#cleanups.push(cleanup);
  }

  close() {
    this.closed = true;
    for (const cleanup of this.#cleanups) cleanup();
  }

  #showFreshness() {
    const states = [...this.#readings.values()];
    const stale = states.find((each) => each.stale);
    const [banner, link] = ["#stale", "#link"].map((id) => document.querySelector(id));
    banner.hidden = !stale;
    document.body.classList.toggle("stale", Boolean(stale?.answered));
    link.hidden = !stale && !states.some((each) => each.answered);
    link.textContent = stale ? "stale" : "live";
    link.dataset.tone = stale ? "warn" : "good";
    if (!stale) return;
    const age = stale.answered ? `Stale: this data is from ${duration((Date.now() - stale.answered) / 1000)} ago` : "No data";
    banner.textContent = `${age}. Trying again. (${stale.error ?? "the cluster is responding slowly"})`;
  }
}
