# Model-labelled requests for public skills. docs/platform/performance.md gives the method.
- request: "We make a medical device and have a notified body audit coming; who can plan our regulatory work?"
  skills: [cs-quality-regulatory, regulatory-affairs-head, ra-qm-skills, qms-audit-expert, mdr-745-specialist, quality-manager-qms-iso13485]
- request: "把我这个 ATB 算子换成 ACLNN 的实现"
  skills: [external-gitcode-ascend-atb-aclnn-operator-migration, external-gitcode-ascend-atb-ops-to-aclnn-migration-workflow]
- request: "机器上还没有 NNAL，帮我装一下"
  skills: [external-gitcode-ascend-atb-nnal-installer, external-gitcode-ascend-cann-nnal-installer]
- request: "Is it worth spending 200k on a second CNC machine? When would it pay back?"
  skills: [business-investment-advisor]
- request: "We have three products and I can't tell which to kill and which to fund"
  skills: [cpo-advisor]
- request: "I want to expose my Python functions to Claude through MCP, start the project for me"
  skills: [python-mcp-server-generator, mcp-builder, mcp-server-builder]
- request: "Could this system prompt produce harmful or biased answers? Check it"
  skills: [ai-prompt-engineering-safety-review]
- request: "An alarm fired in AWS right after we shipped; help me dig through the logs"
  skills: [aws-cloudwatch-investigation]
- request: "Write up what changed since the last tag for the release notes"
  skills: [changelog-generator, changelog, release-manager, github-release]
- request: "Work out the tables and foreign keys for a booking app"
  skills: [database-schema-designer, database-designer]
- request: "I run eight software projects and need to report their risks and staffing to the executives"
  skills: [senior-pm, cs-project-manager, project-health]
- request: "We built the thing but nobody uses it yet. How do we get our first ten customers?"
  skills: [gtm-0-to-1-launch, launch-strategy]
- request: "Which projects in our .NET solution have to change when we leave Oracle for Postgres?"
  skills: [creating-oracle-to-postgres-master-migration-plan]
- request: "原来的训练参数怎么写成 FSDP2 的 yaml？"
  skills: [external-gitcode-ascend-mindspeed-fsdp2-config-migration]
- request: "Give me a red, amber, green view of how each part of the company is doing"
  skills: [org-health-diagnostic]
- request: "我有个科学计算的模型想放到昇腾上跑，不知道从哪开始"
  skills: [ai-for-science-ai4s-main, ai-for-science-ai4s-basic]
- request: "Make me a Power Automate flow that emails me when a SharePoint item is added"
  skills: [flowstudio-power-automate-build]
- request: "Put this screenshot into my pull request comment"
  skills: [gh-attach, pr-screenshots]
- request: "What is this company worth based on its discounted cash flows?"
  skills: [finance-skills, financial-analyst, cs-financial-analyst]
- request: "把本地代码同步到服务器上，出问题能退回去"
  skills: [external-gitcode-ascend-deploy]
- request: "Our workflows warn that Node 16 actions are deprecated"
  skills: [github-actions-runtime-upgrade-conventions]
- request: "How should we position ourselves against the market leader?"
  skills: [marketing-strategy-pmm, gtm-positioning-strategy, cmo-advisor, competitive-intel]
- request: "Which parts of the app have no tests?"
  skills: [coverage, pytest-coverage, tdd-guide, senior-qa, external-gitcode-ascend-coverage, external-gitcode-ascend-analyse-coverage]
- request: "The requirements changed, so bring the spec up to date"
  skills: [update-specification]
- request: "Define metrics and dimensions as a semantic layer in Snowflake"
  skills: [snowflake-semanticview]
- request: "想把一个新模型完整地迁到 MindSpeed-MM 的 FSDP2 上"
  skills: [external-gitcode-ascend-mindspeed-fsdp2-migration-main, external-gitcode-ascend-mindspeed-fsdp2-model-migration]
- request: "Sketch a cheap Lambda and DynamoDB backend for my startup"
  skills: [aws-solution-architect]
- request: "Compare these two branches and teach Copilot how to do the same upgrade elsewhere"
  skills: [generate-custom-instructions-from-codebase]
- request: "Is it bad to call .Result on a Task in C#?"
  skills: [csharp-async]
- request: "How do I log in to the lab machine and run something inside its container?"
  skills: [remote-server-guide, external-gitcode-ascend-ssh-connection, external-gitcode-ascend-connect]
- request: "I need to limit which tools my agent may call and keep an audit trail"
  skills: [agent-governance]
- request: "Here is my messy idea, make it into something I can paste into ChatGPT"
  skills: [prompt-optimizer, boost-prompt]
- request: "Let's write a proposal together, section by section"
  skills: [doc-coauthoring]
- request: "Package my service for Kubernetes with a values file and templates"
  skills: [helm-chart-builder]
- request: "容器里要做点云 3D 检测，mmdetection3d 怎么装"
  skills: [external-gitcode-ascend-mmdet3d, external-gitcode-ascend-ascend-mmlab-install-suite]
- request: "I'd like to pair with Quinn today"
  skills: [from-the-other-side-quinn]
- request: "这个类还没有单测，帮我补上"
  skills: [external-gitcode-ascend-auto-develop-test-gen, external-gitcode-ascend-unittest-writer, external-gitcode-ascend-pytest-writer]
- request: "I only need the last 30 days of embeddings in Qdrant, drop the rest automatically"
  skills: [qdrant-sliding-time-window]
- request: "I'm going for promotion and can't remember what I achieved this year"
  skills: [brag-sheet, performance-review-writer]
- request: "Click around this site and work out which user flows we should test"
  skills: [playwright-explore-website, scoutqa-test, webapp-testing]
- request: "Are any of our npm packages outdated, vulnerable or badly licensed?"
  skills: [dependency-auditor]
- request: "List my open work items and queue a build in Azure DevOps from the terminal"
  skills: [azure-devops-cli]
- request: "Scan our app for known CVEs and tell me what to patch first"
  skills: [senior-secops, dependency-auditor, security-review, security-pen-testing]
- request: "Add these 50 rows to my dataset in Arize"
  skills: [arize-dataset]
- request: "刚接手一个很大的仓库，给我讲讲各个模块是干什么的"
  skills: [external-gitcode-ascend-code-comprehension, codebase-onboarding, acquire-codebase-knowledge]
- request: "Ship my Windows app to the Store"
  skills: [msstore-cli]
- request: "Set up an incremental pipeline in Snowflake with streams"
  skills: [snowflake-development]
- request: "atb_test_framework 怎么编出来"
  skills: [external-gitcode-ascend-atb-testframework-build]
- request: "Could this BigQuery job run up a huge bill or write duplicates when rerun?"
  skills: [bigquery-pipeline-audit]
- request: "Draw a sequence diagram that I can paste in a code comment as plain text"
  skills: [plantuml-ascii]
- request: "My laptop won't boot after pacman -Syu"
  skills: [arch-linux-triage]
- request: "看看我的 PyPTO 算子慢在哪里"
  skills: [external-cannbot-ops-pypto-op-perf-tune-perf-analyzer, external-cannbot-ops-pypto-op-perf-tune]
- request: "Add /// summaries to the public methods of this C# class"
  skills: [csharp-docs]
- request: "这是 NPU 上采的 profiling 目录，帮我找瓶颈"
  skills: [profiling-analysis, external-gitcode-ascend-ascend-profiling-anomaly, profiling-analysis-computing]
- request: "Our Amazon cloud bill doubled, find savings"
  skills: [aws-cost-optimize]
- request: "Why does the bug in GitHub issue 4312 happen?"
  skills: [github-issue-rca]
- request: "I owe a colleague peer feedback for the annual cycle"
  skills: [performance-review-writer]
- request: "Either I lay off a third of the team or we run out of money. Help me decide"
  skills: [hard-call, executive-mentor, ceo-advisor]
- request: "Plan a two-day investigation of whether Kafka suits us before we commit"
  skills: [create-technical-spike]
- request: "Check that my MCP server really works before I publish it"
  skills: [mcp-release-qa]
- request: "My Next.js bundle is huge and pages load slowly"
  skills: [senior-frontend, performance-profiler]
- request: "Set up automatic build, test and deploy on every push"
  skills: [ci-cd-pipeline-builder, senior-devops]
- request: "Qwen 的 HF 权重要转成 Megatron 格式"
  skills: [mindspeed-llm-weight-prep]
- request: "Have a model grade my traces in Arize for hallucination"
  skills: [arize-evaluator]
- request: "We track priority with labels and want to move it to proper issue fields"
  skills: [issue-fields-migration]
- request: "DeepFRI 不转 PyTorch，能直接在昇腾上跑吗"
  skills: [ai-for-science-deepfri-tf-npu]
- request: "Stage and commit what I have"
  skills: [git-commit, conventional-commit]
- request: "Put my slide deck online so that I can share a link"
  skills: [publish-to-pages]
- request: "This repo needs an AGENTS.md"
  skills: [create-agentsmd]
- request: "How should I split next year's marketing spend across channels?"
  skills: [cmo-advisor, marketing-demand-acquisition]
- request: "Keep a record of this code change so that the next session can pick it up"
  skills: [tc, tc-tracker]
- request: "Build a declarative Copilot agent on top of my MCP server"
  skills: [mcp-create-declarative-agent]
- request: "My Finnish blog post sounds like a robot wrote it"
  skills: [finnish-humanizer]
- request: "Qdrant is running out of memory, should I just get a bigger machine?"
  skills: [qdrant-vertical-scaling, qdrant-memory-usage-optimization, qdrant-scaling]
- request: "把这份 Markdown 转成 Word 文档"
  skills: [md-to-docx, docx]
- request: "msModelSlim 还不支持我的模型，怎么接进去"
  skills: [external-mindstudio-msmodelslim-model-adapt]
- request: "What advanced engineering plugins are there?"
  skills: [engineering-advanced-skills]
- request: "We go live on Product Hunt next month, what should we prepare?"
  skills: [launch-strategy, gtm-0-to-1-launch]
- request: "设计已经写好了，把 AscendC 的 host 和 kernel 写出来"
  skills: [external-gitcode-ascend-ascendc-operator-code-gen, external-gitcode-ascend-ascendc-operator-dev]
- request: "给这个 Triton 算子写个说明文档"
  skills: [external-gitcode-ascend-triton-operator-doc-gen]
- request: "People are pushing back on the reorg. How do I bring them along?"
  skills: [change-management]
- request: "Write a commit message that explains the reasoning behind this diff"
  skills: [commit-message-storyteller, git-commit, conventional-commit]
- request: "Carry on with the experiment that I stopped yesterday"
  skills: [resume]
- request: "torch_npu 支持这个接口吗？不支持的话用什么代替"
  skills: [migration-ascend-torchnpu-skills-torch-npu-reference, torch-npu]
- request: "Scaffold a Microsoft 365 Copilot agent in TypeSpec"
  skills: [typespec-create-agent]
- request: "A hospital customer requires us to be ISO 27001 certified"
  skills: [information-security-manager-iso27001, isms-audit-expert, ciso-advisor]
- request: "Turn the company goals into quarterly OKRs for my product teams"
  skills: [product-strategist, okr, cs-product-strategist]
- request: "DataCopy 搬运的长度不是 32 字节对齐怎么办"
  skills: [external-cannbot-ops-ascendc-api-best-practices]
- request: "I want to write the failing test first and then the code; walk me through it"
  skills: [tdd-guide, tdd]
- request: "Charge customers a monthly subscription with Stripe and handle the webhooks"
  skills: [stripe-integration-expert]
- request: "我想在 Google 和 Facebook 上投广告，预算怎么分"
  skills: [paid-ads]
- request: "Add an entry to the command palette from my VS Code extension"
  skills: [vscode-ext-commands]
- request: "Check our company's Gmail and Drive settings for security problems"
  skills: [google-workspace, google-workspace-cli, cs-workspace-admin]
- request: "How do my view models get their services injected in a WPF app?"
  skills: [mvvm-toolkit-di]
- request: "Open a feature request on GitHub from this spec"
  skills: [create-github-issue-feature-from-specification, create-github-issues-for-unmet-specification-requirements]
- request: "改了 KVCache 之后推理结果和原来对不上"
  skills: [external-cannbot-model-model-infer-precision-debug]
- request: "Look over my Go pull request for design problems"
  skills: [code-reviewer, pr-review-expert, adversarial-reviewer]
- request: "昇腾的 ATB 加速库有哪些技能可以用"
  skills: [external-gitcode-ascend-ascend-transformer-boost]
- request: "Someone broke into our production server. What do we do now?"
  skills: [incident-response, incident-commander]
- request: "Make password reset and welcome mails that look right in Outlook"
  skills: [email-template-builder]
