// The base class of the page's views.

/** A section of the page with a form and a status message. One view is visible at a time. */
export class View {
  /** Bind to the section whose id is `view-${name}`. */
  constructor(name) {
    this.section = document.getElementById(`view-${name}`);
    this.form = this.findElement("form");
  }

  /** The form's current values, by field name. */
  get formValues() {
    return Object.fromEntries(new FormData(this.form));
  }

  /** Return the first element of this view that matches `selector`. */
  findElement(selector) {
    return this.section.querySelector(selector);
  }

  /** Show `text` as the status message. `className` is "success", "failure" or empty. */
  showStatus(text, className = "") {
    Object.assign(this.findElement(".status"), { textContent: text, className: `status ${className}` });
  }

  /** Await `task()` and show its error, if any. Do nothing while another task of this view is running. */
  async runTask(task) {
    if (this.section.ariaBusy === "true") return;
    this.section.ariaBusy = "true";
    this.showStatus("");
    try {
      await task();
    } catch (error) {
      this.showStatus(error.message, "failure");
    } finally {
      this.section.ariaBusy = "false";
    }
  }

  /** Run `handler` as a task whenever the form is submitted. It receives the submit button's value. */
  setSubmitHandler(handler) {
    this.form.onsubmit = async (event) => {
      event.preventDefault();
      await this.runTask(() => handler(event.submitter?.value));
      this.findElement(".status").scrollIntoView({ block: "nearest" });
    };
  }

  /** Called after the view becomes visible. */
  onShow() {}

  /** Called before the view is hidden. */
  onHide() {}
}
