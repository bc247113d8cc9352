// Entry point: sign-in, and routing from the URL fragment to a view.

import { getApiKey, getJson, sendRequest, setApiKey, signOut } from "./api.js";
import { EnrollmentView, RecognitionView } from "./capture_views.js";
import { EventListView, SubjectListView } from "./list_views.js";
import { View } from "./view.js";

const DEFAULT_ROUTE = "#enroll";
const API_KEY_FRAGMENT_PREFIX = "#key=";

const signInView = new View("sign-in");
const viewsByRoute = new Map([
  ["#enroll", new EnrollmentView()],
  ["#check", new RecognitionView()],
  ["#people", new SubjectListView()],
  ["#log", new EventListView()],
]);
let activeView = null;

function renderRoute() {
  const route = viewsByRoute.has(location.hash) ? location.hash : DEFAULT_ROUTE;
  const isSignedIn = Boolean(getApiKey());
  activeView?.onHide();
  activeView = isSignedIn ? viewsByRoute.get(route) : signInView;
  for (const view of [signInView, ...viewsByRoute.values()]) view.section.hidden = view !== activeView;
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === route ? "page" : null;
  document.querySelector("nav").hidden = !isSignedIn;
  activeView.findElement(isSignedIn ? "h2" : "input").focus();
  activeView.onShow();
}

async function initializePage() {
  renderRoute();
  if (!getApiKey()) return;
  const samples = await getJson("samples");
  for (const view of viewsByRoute.values()) view.capturePanel?.showSamples(samples);
}

async function signIn() {
  const apiKey = signInView.formValues.key.trim();
  try {
    await sendRequest("samples", { apiKey });  // This route requires the admin role, so it validates the key.
  } catch (error) {
    throw new Error(`Not signed in: ${error.message}`, { cause: error });
  }
  setApiKey(apiKey);
  signInView.form.reset();
  await initializePage();
}

signInView.setSubmitHandler(signIn);
document.getElementById("sign-out").onclick = signOut;
addEventListener("hashchange", renderRoute);

// `veinkit demo --serve` passes its temporary API key in the URL fragment.
if (location.hash.startsWith(API_KEY_FRAGMENT_PREFIX)) {
  setApiKey(location.hash.slice(API_KEY_FRAGMENT_PREFIX.length));
  history.replaceState(null, "", location.pathname);
}
initializePage();
