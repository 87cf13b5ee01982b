// The server does not know the reader's time zone, so it writes times in UTC and they are rewritten here.
import { $$ } from "./dom.js";
import { onSettle } from "./view.js";

const format = (options) => new Intl.DateTimeFormat("en", { hourCycle: "h23", ...options }).format;
const thisYear = format({ month: "short", day: "numeric", hour: "2-digit", minute: "2-digit" });
const otherYear = format({ dateStyle: "medium" });
const inFull = format({ dateStyle: "full", timeStyle: "long" });

const brief = (moment) => (moment.getFullYear() === new Date().getFullYear() ? thisYear : otherYear)(moment);

onSettle(() => {
  // An option cannot hold an element, so its time is added to its text.
  for (const option of $$("option[data-moment]")) {
    option.append(brief(new Date(option.dataset.moment)));
    delete option.dataset.moment;
  }
  for (const time of $$("time[data-utc]")) {
    const moment = new Date(time.dateTime);
    time.textContent = brief(moment);
    time.title = inFull(moment);
    delete time.dataset.utc;
  }
});
