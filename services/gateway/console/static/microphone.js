// The microphone button. What was said goes into the message's field, to be read before it is sent.
"use strict";

let recorder, microphoneState = "";

function showMicrophone(state = microphoneState) {
  microphoneState = state;
  const button = one("[data-microphone]");
  if (!button) return;
  button.ariaPressed = String(state === "Stop");
  button.disabled = state === "Transcribing…";
  button.ariaLabel = state === "Stop" ? "Stop recording" : state || "Dictate";
  one("span", button).textContent = state;
}

async function record(maxSeconds) {
  if (!navigator.mediaDevices) return { error: "A browser allows the microphone only over HTTPS or on localhost." };
  const stream = await navigator.mediaDevices.getUserMedia({ audio: true }).catch(() => undefined);
  if (!stream) return { error: "The microphone cannot be used. Connect one, and allow it for this site." };
  recorder = new MediaRecorder(stream);
  const recorded = new Promise((resolve) => (recorder.ondataavailable = ({ data }) => resolve(data)));
  const limit = setTimeout(() => recorder.stop(), (maxSeconds - 2) * 1000);
  recorder.start();
  showMicrophone("Stop");
  const body = new FormData();
  const sound = await recorded;
  body.set("recording", sound, `dictation.${sound.type.match(/^\w+\/(\w+)/)?.[1] ?? "webm"}`);
  clearTimeout(limit);
  for (const track of stream.getTracks()) track.stop();
  showMicrophone("Transcribing…");
  return post("/dictation", body, newRequestId());
}

let isDictating = false;

addEventListener("click", async ({ target }) => {
  const button = target.closest("[data-microphone]");
  if (!button) return;
  if (isDictating) return recorder?.state === "recording" && recorder.stop();
  isDictating = true;
  one("#composer [data-error]")?.remove();
  const answer = await record(Number(button.dataset.microphone)).finally(() => (isDictating = false));
  showMicrophone("");
  const form = one("#composer"), field = form.elements.prompt;
  if (answer.error) return showError(form, { ...answer, mayRetry: false });
  field.value = [field.value.trimEnd(), answer.text].filter(Boolean).join(" ");
  field.dispatchEvent(new Event("input", { bubbles: true }));
  field.focus();
});
