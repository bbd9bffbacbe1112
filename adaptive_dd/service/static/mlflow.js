// Lead on to a study's runs, once the service has MLflow running. `#NAME` is the study.
import { $, json } from "./controls.js";

json(`/studies/${location.hash.slice(1)}/mlflow`).then(
  ({ url }) => location.replace(url),
  ({ message }) => Object.assign($("state"), { className: "bad", textContent: message }),
);
