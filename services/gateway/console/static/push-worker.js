// Shows a push, and opens its page. It has no session, and so reads nothing from Housekey.
"use strict";

addEventListener("push", (event) => {
  const { title, path, text } = event.data.json();
  event.waitUntil(registration.showNotification(title, { body: text, tag: path, renotify: true, icon: "/static/icon.png" }));
});

addEventListener("notificationclick", (event) => {
  event.notification.close();
  event.waitUntil(clients.openWindow(location.origin + event.notification.tag));
});
