// The camera preview of a capture panel.

import { createElement } from "./dom.js";

/** Shows a live preview of a camera, and captures single frames from it. */
export class CameraPreview {
  #video;
  #preview;
  #deviceSelect;
  #toggleButton;

  /**
   * @param {import("./view.js").View} view The view that contains the controls, and shows their errors.
   * @param {(file: File) => void} onCapture Called with each captured frame, as a PNG file.
   */
  constructor(view, onCapture) {
    this.#video = view.findElement("video");
    this.#preview = view.findElement(".camera-preview");
    this.#deviceSelect = view.findElement(".camera-preview select");
    this.#toggleButton = view.findElement(".toggle-camera");
    this.#toggleButton.onclick = () => {
      if (this.#video.srcObject) this.stop();
      else view.runTask(() => this.start());
    };
    this.#deviceSelect.onchange = () => view.runTask(() => this.start(this.#deviceSelect.value));
    view.findElement(".capture-frame").onclick = () => this.#captureFrame(onCapture);
  }

  /** Start the camera with `deviceId`, or the default camera. Throws if the browser denies access. */
  async start(deviceId) {
    if (!navigator.mediaDevices) throw new Error("The browser allows the camera only over HTTPS or on localhost.");
    this.stop();
    const constraints = { video: deviceId ? { deviceId: { exact: deviceId } } : true };
    const stream = await navigator.mediaDevices.getUserMedia(constraints);
    await this.#updateDeviceOptions(stream.getVideoTracks()[0].getSettings().deviceId);
    this.#video.srcObject = stream;
    await this.#video.play();
    this.#preview.hidden = false;
    this.#toggleButton.textContent = "Stop the camera";
  }

  /** Release the camera, if it is running, and hide the preview. */
  stop() {
    this.#video.srcObject?.getTracks().forEach((track) => track.stop());
    this.#video.srcObject = null;
    this.#preview.hidden = true;
    this.#toggleButton.textContent = "Start the camera";
  }

  async #updateDeviceOptions(activeDeviceId) {
    const devices = await navigator.mediaDevices.enumerateDevices();
    const options = devices
      .filter((device) => device.kind === "videoinput")
      .map(({ label, deviceId }) => new Option(label, deviceId, false, deviceId === activeDeviceId));
    this.#deviceSelect.replaceChildren(...options);
  }

  #captureFrame(onCapture) {
    const canvas = createElement("canvas", { width: this.#video.videoWidth, height: this.#video.videoHeight });
    canvas.getContext("2d").drawImage(this.#video, 0, 0);
    canvas.toBlob((png) => onCapture(new File([png], `Camera, ${new Date().toLocaleTimeString()}`)));
  }
}
