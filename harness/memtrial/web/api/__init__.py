"""The JSON API. The pages make their changes through it too."""

from memtrial.web.api import actions, chat, memory, status, trials

ROUTERS = (trials.router, memory.router, chat.router, actions.router, status.router)
