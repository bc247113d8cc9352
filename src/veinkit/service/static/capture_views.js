// The views that submit captures: enrollment and recognition.

import { postForm } from "./api.js";
import { CapturePanel } from "./capture_panel.js";
import { formatFingers, formatScore } from "./format.js";
import { View } from "./view.js";

/** A view with a capture panel, whose camera stops when the view is hidden. */
class CaptureView extends View {
  capturePanel = new CapturePanel(this);

  onHide() {
    this.capturePanel.camera.stop();
  }
}

/** Enrolls the captures as one finger of a subject. */
export class EnrollmentView extends CaptureView {
  constructor() {
    super("enrollment");
    this.setSubmitHandler(() => this.#enrollFinger());
  }

  async #enrollFinger() {
    const { subject, finger, replace = false } = this.formValues;
    const images = await this.capturePanel.getImages();
    const enrolledSubject = await postForm("enroll", { subject, finger, replace, images });
    this.capturePanel.clearCaptures();
    this.form.elements.replace.checked = false;
    this.showStatus(`Enrolled ${enrolledSubject.name}: ${formatFingers(enrolledSubject)}`, "success");
  }
}

/** Uses the captures as probes for verification (1:1) or identification (1:N). */
export class RecognitionView extends CaptureView {
  constructor() {
    super("recognition");
    this.setSubmitHandler(async (action) => {
      const probes = await this.capturePanel.getImages();
      this.capturePanel.markSubmitted();
      if (action === "identify") await this.#identifySubject(probes);
      else await this.#verifySubject(probes);
    });
  }

  async #verifySubject(probes) {
    const subject = this.formValues.subject.trim();
    if (!subject) throw new Error("Verification requires a name. Enter one, or choose Identify.");
    const { match, score, threshold } = await postForm("verify", { subject, image: probes });
    if (match) this.showStatus(`Match: ${subject} ${formatScore(score, threshold)}`, "success");
    else this.showStatus(`No match: ${subject} ${formatScore(score, threshold)}`, "failure");
  }

  async #identifySubject(probes) {
    const { subject, threshold, candidates } = await postForm("identify", { image: probes });
    if (subject === null) this.showStatus("Nobody: no single enrolled person matches.", "failure");
    else this.showStatus(`This is ${subject} ${formatScore(candidates[0].score, threshold)}`, "success");
  }
}
