// The views that list subjects and events.

import { buildQueryString, getJson, postForm, sendRequest } from "./api.js";
import { createButton, createElement } from "./dom.js";
import { formatFingers } from "./format.js";
import { View } from "./view.js";

/**
 * A filtered list with cursor pagination. A subclass implements `fetchPage(cursor)`, which returns
 * `{ rows, nextCursor }`. `cursor` is null for the first page, and `nextCursor` is null after the last.
 */
class PaginatedView extends View {
  #nextCursor = null;

  constructor(name) {
    super(name);
    this.setSubmitHandler((action) => this.handleSubmit(action));
    this.findElement(".load-more").onclick = () => this.runTask(() => this.loadPage(this.#nextCursor));
  }

  onShow() {
    this.runTask(() => this.loadPage());
  }

  /** Reload the list with the form's filters. */
  handleSubmit() {
    return this.loadPage();
  }

  /** Append the page at `cursor`. Without a cursor, replace the list by its first page. */
  async loadPage(cursor = null) {
    const { rows, nextCursor } = await this.fetchPage(cursor);
    const list = this.findElement(".rows");
    if (cursor === null) list.replaceChildren(...rows);
    else list.append(...rows);
    this.#nextCursor = nextCursor;
    this.findElement(".load-more").hidden = nextCursor === null;
  }
}

/** The enrolled subjects, with buttons to unlock, suspend and delete them. */
export class SubjectListView extends PaginatedView {
  constructor() {
    super("subjects");
  }

  async fetchPage(cursor) {
    const { subjects, total, next } = await getJson("subjects", { ...this.formValues, after: cursor });
    this.showStatus(`People: ${total.toLocaleString()}`);
    return { rows: subjects.map((subject) => this.#createRow(subject)), nextCursor: next };
  }

  #createRow(subject) {
    const { name, suspended } = subject;
    const actions = [
      { caption: "Unlock", successMessage: "Unlocked", execute: () => postForm("unlock", { subject: name }) },
      {
        caption: suspended ? "Resume" : "Suspend",
        successMessage: suspended ? "Resumed" : "Suspended",
        execute: () => postForm("suspend", { subject: name, suspended: !suspended }),
      },
      {
        caption: "Delete",
        successMessage: "Deleted",
        confirmation: `Delete ${name}? This cannot be undone.`,
        execute: () => sendRequest(`subjects/${encodeURIComponent(name)}`, { method: "DELETE" }),
      },
    ];
    const details = suspended ? `${formatFingers(subject)}; suspended` : formatFingers(subject);
    const summary = createElement("div", {}, createElement("bdi", {}, name), createElement("small", {}, details));
    return createElement("li", {}, summary, ...actions.map((action) => this.#createActionButton(name, action)));
  }

  #createActionButton(subjectName, { caption, successMessage, confirmation, execute }) {
    const task = async () => {
      if (confirmation && !confirm(confirmation)) return;
      await execute();
      await this.loadPage();
      this.showStatus(`${successMessage} ${subjectName}`, "success");
      this.findElement("h2").focus();  // The reload has removed the button that had the focus.
    };
    return createButton(caption, () => this.runTask(task), `${caption} ${subjectName}`);
  }
}

/** The event log, newest first, with a CSV export. */
export class EventListView extends PaginatedView {
  constructor() {
    super("events");
  }

  handleSubmit(action) {
    return action === "csv" ? this.#downloadCsv() : super.handleSubmit();
  }

  async fetchPage(cursor) {
    const { events, earlier } = await getJson("events", { ...this.formValues, before: cursor });
    if (events.length === 0 && cursor === null) this.showStatus("No events.");
    return { rows: events.reverse().map((event) => this.#createRow(event)), nextCursor: earlier };
  }

  #createRow({ time, kind: eventType, outcome, subject: subjectName, person: subjectId, actor, detail }) {
    // The events of a deleted subject keep its id, but not its name.
    const subjectLabel = subjectName ?? (subjectId ? `deleted person ${subjectId}` : "");
    const details = [new Date(time).toLocaleString()];
    if (detail) details.push(detail);
    if (actor) details.push(`by ${actor}`);
    const summary = createElement("div", {}, `${eventType}: ${outcome}`);
    summary.append(createElement("small", {}, details.join(" · ")));
    return createElement("li", {}, summary, createElement("bdi", {}, subjectLabel));
  }

  async #downloadCsv() {
    const response = await sendRequest(`events?${buildQueryString({ ...this.formValues, format: "csv" })}`);
    const objectUrl = URL.createObjectURL(await response.blob());
    createElement("a", { href: objectUrl, download: "events.csv" }).click();
    URL.revokeObjectURL(objectUrl);
  }
}
