import { bytes, card, heading, meter, muted } from "../dom.js";
import { table } from "../table.js";

const used = (place) => (place.total_bytes ? 1 - place.free_bytes / place.total_bytes : null);

export default function storage(page) {
  const share = (place) => (used(place) == null ? null : meter(used(place), 1, `${Math.round(100 * used(place))}%`));
  const places = table(
    [
      { title: "Place", value: (place) => place.name },
      { title: "Free", value: (place) => place.free_bytes, show: (place) => bytes(place.free_bytes), className: "number" },
      { title: "Size", value: (place) => place.total_bytes, show: (place) => bytes(place.total_bytes), className: "number" },
      { title: "File system used", value: used, show: share },
      { title: "Path", value: (place) => place.path, show: (place) => [place.path, !place.exists && muted(" (not there yet)")], className: "mono" },
    ],
    { nothing: "The profile names no paths." },
  );
  page.watch("storage", {}, places.show);
  return [heading("Storage"), card(null, places.element)];
}
