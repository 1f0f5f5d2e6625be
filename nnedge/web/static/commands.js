// Changes to the loop: the confirmation, the token and the request.

import { $, notice } from "./dom.js";

export function ask(question, forToken = false) {
  const dialog = $("#question"), input = $("input", dialog);
  $("p", dialog).textContent = question;
  Object.assign(input, { hidden: !forToken, value: "" });
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => resolve(dialog.returnValue && (!forToken || input.value.trim()));
  });
}

// Resolves to the new status, or to nothing if the change was not made.
export async function send(change) {
  notice("#refusal");
  try {
    let question = "A change needs the token. It is in the file “token” in the state folder.";
    for (;;) {
      if (!sessionStorage.token) {
        const token = await ask(question, true);
        if (!token) return;
        sessionStorage.token = encodeURIComponent(token);
      }
      const response = await fetch("api/set", {
        method: "POST",
        headers: { Authorization: `Bearer ${sessionStorage.token}`, "Content-Type": "application/json" },
        body: JSON.stringify(change),
      });
      const answer = await response.json();
      if (response.ok) return answer;
      if (response.status !== 401) return notice("#refusal", `Not changed: ${answer.error}.`);
      sessionStorage.removeItem("token");
      question = "That was not this controller's token. It is in the file “token” in the state folder.";
    }
  } catch {
    notice("#refusal", "The controller did not answer, so the change may not have been made.");
  }
}
