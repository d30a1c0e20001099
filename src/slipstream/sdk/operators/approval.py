"""Operators that wait for a person's answer."""

import json
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

from slipstream.model.clock import utcnow
from slipstream.model.waits import Approval, Wait, Wakening
from slipstream.sdk.baseoperator import BaseOperator, as_list
from slipstream.sdk.exceptions import AirflowException, AirflowFailException
from slipstream.sdk.operators.branch import BranchMixIn, SkipMixin
from slipstream.sdk.params import ParamsDict


class HITLTimeoutError(AirflowException): ...


class HITLRejectException(AirflowFailException): ...


class HITLOperator(BaseOperator):
    template_fields: Sequence[str] = ("subject", "body")

    def __init__(
        self,
        *,
        subject: str,
        options: Sequence[str],
        body: str | None = None,
        defaults: str | Sequence[str] | None = None,
        multiple: bool = False,
        params: Mapping[str, Any] | None = None,
        notifiers: Any = None,
        assigned_users: Any = None,
        response_timeout: timedelta | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.subject, self.body, self.options, self.multiple = subject, body, list(options), multiple
        self.defaults, self.asked = as_list(defaults), ParamsDict(params)
        self.notifiers, self.assigned_users = as_list(notifiers), as_list(assigned_users)
        self.response_timeout, self.execution_timeout = response_timeout or self.execution_timeout, None
        if not self.options:
            raise ValueError(f"Task {self.task_id!r} needs at least one option.")
        if not set(self.defaults) <= set(self.options) or (len(self.defaults) > 1 and not multiple):
            raise ValueError(f"The defaults of task {self.task_id!r} are no valid choice among its options.")

    def execute(self, context: Any) -> None:
        users = tuple(str(name) for user in self.assigned_users for name in dict.fromkeys((user["name"], user["id"])))
        approval = Approval(
            str(self.subject),
            tuple(self.options),
            self.body and str(self.body),
            tuple(self.defaults),
            self.multiple,
            self.asked.specs(),
            users,
        )
        for notifier in self.notifiers:
            notifier(context)
        until = utcnow() + self.response_timeout if self.response_timeout else None
        wait = Wait(f"an answer to: {self.subject}", until=until, at_time=Wakening(), approval=approval)
        self.defer(trigger=wait, method_name="_answered")

    def execute_complete(self, context: Any, event: dict[str, Any]) -> Any:
        return event

    @staticmethod
    def generate_link_to_ui_from_context(*, context: Any, **_: Any) -> str:
        return str(context["ti"].log_url)

    def generate_link_to_ui(self, *, task_instance: Any, **_: Any) -> str:
        return str(task_instance.log_url)

    def _answered(self, context: Any, event: str | None) -> Any:
        if event:
            answer = json.loads(event)
            answer["responded_at"] = datetime.fromisoformat(answer["responded_at"])
        elif self.defaults:
            self.log.info("Nobody answered in time, so the default is taken.")
            answer = {"chosen_options": self.defaults, "params_input": self.asked.dump()}
            answer |= {"responded_at": utcnow(), "responded_by_user": None}
        else:
            raise HITLTimeoutError(f"Nobody answered within {self.response_timeout}, and there is no default.")
        return self.execute_complete(context, answer)


class ApprovalOperator(HITLOperator, SkipMixin):
    APPROVE, REJECT = "Approve", "Reject"

    def __init__(
        self, *, ignore_downstream_trigger_rules: bool = False, fail_on_reject: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(options=[self.APPROVE, self.REJECT], multiple=False, **kwargs)
        self.ignore_downstream_trigger_rules, self.fail_on_reject = ignore_downstream_trigger_rules, fail_on_reject

    def execute_complete(self, context: Any, event: dict[str, Any]) -> Any:
        if event["chosen_options"] == [self.REJECT]:
            if self.fail_on_reject:
                raise HITLRejectException("It was rejected.")
            self.skip_what_follows(self, every_level=self.ignore_downstream_trigger_rules)
        return event


class HITLBranchOperator(HITLOperator, BranchMixIn):
    def __init__(self, *, options_mapping: Mapping[str, str] | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.options_mapping = dict(options_mapping or {})
        if unknown := self.options_mapping.keys() - set(self.options):
            raise ValueError(
                f"The options_mapping of task {self.task_id!r} names {min(unknown)!r}, which is no option."
            )

    def execute_complete(self, context: Any, event: dict[str, Any]) -> Any:
        return self.do_branch(context, [self.options_mapping.get(each, each) for each in event["chosen_options"]])


class HITLEntryOperator(HITLOperator):
    OK = "OK"

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs if "options" in kwargs else {"options": [self.OK], "defaults": [self.OK], **kwargs})
