"""What a Chinese user without the `stepwell` command sees and can do, in real `dsh web` and real Chromium."""

import contextlib
import json
import os
import re
import signal

import pytest
from playwright.sync_api import expect

from stepwell.archive.store import Archive
from support.browser import MARKUP, assert_no_markup, log_in, new_page
from support.dsh import wait_for
from support.model import Reply
from support.work import checkpoints, sidecar_pids, told, workplace


def with_an_old_plugin(box):
    """Active, with a saved setting, beside a Stepwell that had no installer."""
    folder = box.dsh_home / "profiles/web"
    module = folder / "dsh-autocompress.mjs"
    module.write_text("export function apply() {}", encoding="utf-8")
    row = {"id": "autocompress", "name": module.as_uri(), "config": {"time": "07：15", "colour": "red"}}
    (folder / "cordis.patch.yml").write_text(json.dumps([{"insert": [row]}]), encoding="utf-8")
    box.env["STEPWELL_CARRIED"] = "1"


def type_in(page, line):
    page.locator("[contenteditable=true]").click()
    page.keyboard.insert_text(line)
    page.keyboard.press("Enter")


def archived(box):
    with contextlib.closing(Archive(box.home)) as archive:
        return [one.name for one in archive.listing()]


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
def test_faults_refusals_and_upkeep_are_seen_in_chinese(tmp_path, browser):
    with workplace(tmp_path, "web", 64_000, {"retainRecentGroups": 1, "distillEarly": True}) as agent:
        box = agent.box
        with_an_old_plugin(box)
        with box.start("web") as dsh, new_page(browser, locale="zh-CN", width=1100, height=800) as page:
            session = dsh.session()
            log_in(page, dsh)
            dock = page.locator("[data-stepwell-notices]")

            def close_all():
                while (buttons := dock.get_by_role("button", name="关闭")).count():
                    buttons.first.click()

            # The New Session screen, which has no chat.
            expect(dock).to_contain_text(re.compile('已导入 time = "07：15".*未导入 colour', re.DOTALL))
            expect(dock).to_contain_text("dsh-autocompress 仍在启用")
            assert json.loads((box.home / "config.json").read_bytes())["time"] == "07:15"
            close_all()
            type_in(page, "/pin " + "长" * 2001)
            expect(dock.get_by_role("alert")).to_contain_text("未置顶：每条置顶最多 2,000 个字符")
            expect(dock.get_by_role("alert")).to_be_in_viewport(ratio=0.99)
            type_in(page, f"/pin {MARKUP}")
            expect(dock.get_by_role("status")).to_contain_text("已置顶")
            type_in(page, "/pins")
            expect(dock).to_contain_text(f"1. {MARKUP}")
            assert_no_markup(page)
            page.keyboard.type("/compact-al")
            page.get_by_text("立即压缩所有空闲的对话").click()
            expect(page.locator("[contenteditable=true]")).to_contain_text("/compact-all")
            assert "回车将立即压缩所有空闲对话" in page.content()
            page.keyboard.insert_text("－－ｄｒｙ－ｒｕｎ")
            page.keyboard.press("Enter")
            expect(dock).to_contain_text("预演：将压缩")

            # Each kill is told at once, and in the chat outside the turn's folded steps.
            def strike(call):
                os.kill(sidecar_pids(box)[-1], signal.SIGKILL)
                return agent.reading("puffin")

            for kills in (1, 2):
                agent.run(session, "继续。", [strike, *agent.readings(1)])
                page.get_by_role("treeitem", name="A test").first.click()
                wait_for(lambda kills=kills: len(sidecar_pids(box)) > kills, "a new sidecar")
                expect(dock).to_contain_text(re.compile("后台进程被终止（SIGKILL）.*Stepwell 已恢复"))
                cards = page.get_by_text("后台进程被终止").filter(visible=True)
                expect(cards).to_have_count(kills + 1)
                close_all()
                expect(cards).to_have_count(kills)
            assert "已出现 2 次故障" in told(session)[-1]

            # Long before the ceiling.
            agent.summarize = lambda call: Reply("The key was revoked", status=401)
            agent.run(session, "读笔记。", agent.readings(8, 5000))
            wait_for(lambda: any(call.end for call in box.model.summaries), "a failed summary")
            agent.run(session, "继续。", agent.readings(1))
            expect(dock).to_contain_text(re.compile("摘要模型出错：.*The key was revoked"))
            assert sum("摘要模型出错" in text for text in told(session)) == 1
            assert not checkpoints(session.events())
            assert "最近一次决策：未到触发线：历史为" in session.command("/stepwell")["text"]
            assert session.command("/unpin ａｌｌ")["text"].startswith("已取消置顶：")
            assert re.search('将压缩 .*\n  "A test"', session.command("/compact-all --dry-run")["text"])

            checked = session.command("/stepwell doctor")["text"]
            assert checked.startswith("发现 0 个故障、1 个警告。") and "在这个版本上实际运行过" in checked
            assert "存档完好" in checked and "`stepwell " not in checked
            assert "没有尚未导入的设置" in session.command("/stepwell import")["text"]
            assert session.id in session.command("/stepwell list")["text"]
            for wrong in ("constructor", "doctor now", "export --yes"):
                assert session.command(f"/stepwell {wrong}")["text"].startswith("用法：")
            assert "`/stepwell list`" in session.command("/stepwell export nobody")["text"]
            said = session.command("/stepwell export")["text"]
            (file,) = (box.home / "exports").iterdir()
            assert str(file) in said and "puffin" in file.read_text(encoding="utf-8")

            close_all()
            page.get_by_role("tab", name="压缩", exact=True).click()
            type_in(page, "/stepwell forget")
            expect(dock).to_contain_text(re.compile("尚未删除.*DSH 自己的日志.*仍保留.*--yes", re.DOTALL))
            assert session.id in archived(box)
            type_in(page, f"/stepwell forget {session.id} --yes")
            expect(dock).to_contain_text(re.compile("已从 Stepwell 的存档中删除.*导出过的文件", re.DOTALL))
            assert dsh.get(f"/api/stepwell/health?id={session.id}").status == 200
            assert session.id not in archived(box), "the open tab does not bring it back"
            assert agent.use(session, "search_context", query="puffin").startswith("m0")
        assert not any("后台进程" in call.text for call in box.model.calls)
