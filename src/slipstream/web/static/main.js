// Every page is drawn by the server. These modules keep it live, and make moving between pages instant.

import "./forms.js";
import "./graph.js";
import "./grid.js";
import "./keys.js";
import "./log.js";
import { follow } from "./live.js";
import { finish } from "./morph.js";

finish(document);
follow();
