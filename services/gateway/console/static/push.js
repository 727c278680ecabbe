// Subscribes this browser to notifications. push-worker.js shows them.
"use strict";

async function subscribe() {
  if (!window.PushManager) throw new Error("This browser has no push here. It needs https, and on an iPhone the console on the home screen.");
  // At once, since a browser asks only in answer to a press.
  if ((await Notification.requestPermission()) !== "granted") throw new Error("Notifications are blocked. Allow them in the browser's settings for this site.");
  const answer = await post("/settings/push/key", new FormData(), "");
  if (answer.error) throw new Error(answer.error);
  const registration = await navigator.serviceWorker.register("/static/push-worker.js");
  while (!registration.active) await new Promise((resolve) => setTimeout(resolve, 50));
  // One from before a reinstallation has another key.
  await (await registration.pushManager.getSubscription())?.unsubscribe();
  return (await registration.pushManager.subscribe({ userVisibleOnly: true, applicationServerKey: answer.key })).toJSON();
}

addEventListener("click", async ({ target }) => {
  if (!target.matches("[data-subscribe]")) return;
  const form = target.form;
  one("[data-error]", form)?.remove();
  const subscription = await subscribe().catch((error) => showError(form, { error: error.message }));
  if (!subscription) return;
  for (const [name, value] of Object.entries({ endpoint: subscription.endpoint, ...subscription.keys })) form.elements[name].value = value;
  send(form);
});
